// A form made from a JSON Schema.
import { act, h, row } from "./dom.js";

/** @typedef {import("./hub.js").Json} Json */

let lastId = 0;

/** Follows a `$ref` within the schema. @param {Json} schema @param {Json} root */
function resolved(schema, root) {
  const keys = String(schema?.$ref ?? "").startsWith("#/") ? schema.$ref.slice(2).split("/") : null;
  return { ...keys?.reduce((/** @type {Json} */ within, /** @type {string} */ key) => within?.[key], root), ...schema };
}

/** A field that is left empty is left out. @param {string} name @param {Json} schema @param {boolean} required @param {Json} root */
function field(name, schema, required, root) {
  const branches = [schema.anyOf ?? schema.oneOf ?? schema.allOf ?? schema].flat();
  const options = branches.map((branch) => ({ type: schema.type, ...resolved(branch, root) })).filter(({ type }) => type !== "null");
  const kinds = options.flatMap((option) => option.type ?? "JSON").filter((kind) => kind !== "null");
  const kind = new Set(kinds).size === 1 ? kinds[0] : "JSON";
  const listed = options.map((option) => option.enum ?? ("const" in option ? [option.const] : null));
  /** @type {Json[]} */
  const choices = kind === "boolean" ? [true, false] : listed.every(Array.isArray) ? listed.flat() : [];
  const usual = schema.default === undefined || schema.default === null ? "" : kind === "string" ? schema.default : JSON.stringify(schema.default);
  const common = { id: `field-${++lastId}`, name, required };
  const control = choices.length
    ? h("select", common, h("option", { value: "" }, usual && `(${usual})`), choices.map((choice, at) => h("option", { value: at }, typeof choice === "string" ? choice : JSON.stringify(choice))))
    : kind === "integer" || kind === "number"
      ? h("input", { ...common, type: "number", step: kind === "integer" ? 1 : "any", placeholder: usual })
      : h("textarea", { ...common, rows: kind === "string" ? 1 : 3, placeholder: usual || (kind === "string" ? "" : "JSON"), spellcheck: false });
  const read = () => {
    if (control.value === "") return [];
    if (choices.length) return [[name, choices[Number(control.value)]]];
    try {
      return [[name, kind === "string" ? control.value : JSON.parse(control.value, exactly)]];
    } catch {
      if (control.type === "number") return [[name, Number(control.value)]];
      if (kind === "JSON") return [[name, control.value]];
      throw new Error(`${name} must be JSON of the type ${kind}.`);
    }
  };
  const label = row(h("label", { htmlFor: common.id }, schema.title ?? name), h("span", "quiet", required ? kind : `${kind}, optional`));
  return { read, node: h("div", "stack tight", label, control, schema.description && h("p", "quiet", String(schema.description))) };
}

/** Keeps the digits of an id that a double would round. @param {string} _ @param {Json} value @param {{source?: string}} [found] */
function exactly(_, value, found) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) && found?.source ? /** @type {Json} */ (JSON).rawJSON(found.source) : value;
}

/** @param {Json} schema @param {string} action @param {(values: Json) => Promise<unknown>} submit @param {Node[]} more */
export function form(schema, action, submit, ...more) {
  const { properties, required, additionalProperties } = resolved(schema, schema);
  const isFree = !properties && Boolean(additionalProperties);
  const all = Object.entries(isFree ? { arguments: { type: "object" } } : (properties ?? {}));
  const fields = all.map(([name, own]) => field(name, resolved(own, schema), [required].flat().includes(name), schema));
  const values = () => Object.fromEntries(fields.flatMap(({ read }) => read()));
  const node = h("form", "stack", fields.map(({ node }) => node), row(h("button", "primary", action), more));
  node.onsubmit = (event) => {
    event.preventDefault();
    void act(node, async () => submit(isFree ? (values().arguments ?? {}) : values()));
  };
  return node;
}
