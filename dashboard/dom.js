// The parts that pages are built of. A string only ever becomes a text node.
import { tone } from "./words.js";

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Content */
/** @typedef {{node: HTMLElement, refresh: () => Promise<void>}} Page */

/** @param {Content[]} content @returns {(Node | string)[]} */
const nodes = (content) =>
  content.flat(2).flatMap((leaf) => (leaf instanceof Node ? /** @type {(Node | string)[]} */ ([leaf]) : leaf || leaf === 0 ? [String(leaf)] : []));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, unknown>} [properties] Text is the class.
 * @param {Content[]} content
 */
export function h(tag, properties = {}, ...content) {
  const node = document.createElement(tag);
  Object.assign(node, typeof properties === "string" ? { className: properties } : properties);
  node.append(...nodes(content));
  return node;
}

/** @param {Element} node @param {Content[]} content */
export const fill = (node, ...content) => node.replaceChildren(...nodes(content));

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * Draws again only if the data has changed, and keeps the keyboard's place.
 * @template T
 * @param {HTMLElement} node @param {T} data @param {(data: T) => Content} draw
 */
export function show(node, data, draw) {
  const text = JSON.stringify(data);
  if (shown.get(node) === text) return;
  shown.set(node, text);
  const stops = () => /** @type {HTMLElement[]} */ ([...node.querySelectorAll("a, button, summary, [tabindex]")]);
  const place = stops().findIndex((stop) => stop === document.activeElement);
  const href = document.activeElement?.getAttribute("href");
  fill(node, draw(data));
  if (place >= 0) (stops().find((stop) => href && stop.getAttribute("href") === href) ?? stops()[place])?.focus({ preventScroll: true });
}

/** @param {unknown} news */
export function toast(news) {
  const note = h("span", {}, news instanceof Error ? news.message : String(news));
  document.getElementById("toast")?.replaceChildren(note);
  setTimeout(() => note.remove(), 8000);
}

/** Runs what a control asks for, once at a time, and then has the page brought up to date. @param {HTMLElement} control @param {() => Promise<unknown>} work */
export async function act(control, work) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  await work().catch(toast);
  control.ariaBusy = null;
  dispatchEvent(new Event("stale"));
}

/** @param {string} label @param {() => Promise<unknown>} work */
export function button(label, work, className = "") {
  const node = h("button", { type: "button", className }, label);
  node.onclick = () => act(node, work);
  return node;
}

/** @param {string[]} parts */
export const route = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

/** @param {Content} label @param {string[]} parts */
export const link = (label, ...parts) => h("a", { href: route(...parts) }, label);

/** @param {Content[]} content */
export const stack = (...content) => h("div", "stack", ...content);

/** @param {Content[]} content */
export const row = (...content) => h("div", "row", ...content);

/** @param {Content} title @param {Content[]} content */
export const card = (title, ...content) => h("section", "card stack", typeof title === "string" ? h("h2", {}, title) : title, ...content);

/** @param {string} title @param {Content} about @param {Content[]} actions */
export const heading = (title, about, ...actions) => h("div", "row spread", h("div", {}, h("h1", {}, title), h("p", "quiet", about)), row(...actions));

/** @param {string} state */
export const badge = (state) => h("span", `badge ${tone(state)}`, state.replace("_", " "));

/** @param {Record<string, Content>} figures */
export const tiles = (figures) =>
  h("div", "tiles", Object.entries(figures).map(([name, value]) => h("div", "card", h("p", "quiet", name), h("p", "figure", value))));

/** @param {string} text */
export const block = (text) => h("pre", { tabIndex: 0 }, text);

/** @param {string} title @param {string} advice @param {string} [example] */
export const empty = (title, advice, example) => h("div", "stack empty", h("h2", {}, title), h("p", "quiet", advice), example && h("pre", {}, example));

/** @param {string[]} texts */
export const problems = (texts) => texts.map((text) => h("p", "card attention prose", text));

/** A column whose name ends in `+` is left out on a phone. @param {string[]} columns @param {Content[][]} rows */
export function table(columns, rows) {
  const kinds = columns.map((name) => (name.endsWith("+") ? "wide" : ""));
  const head = h("tr", {}, columns.map((name, at) => h("th", kinds[at], name.replace("+", ""))));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell, at) => h("td", { className: kinds[at], title: typeof cell === "string" ? cell : "" }, cell))));
  return h("div", "scroll", h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}
