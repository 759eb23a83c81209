// A session's messages.
import { block, h } from "./dom.js";

/** @typedef {import("./hub.js").Json} Json */

/** @param {string} summary @param {string} text */
export const aside = (summary, text, className = "") => h("details", "message", h("summary", className, summary), block(text));

/** @param {string} role @param {string} text */
export const speech = (role, text) => h("div", `message prose ${role}`, text);

/** @param {string} tool @param {Json} given */
export const call = (tool, given) => aside(`→ ${tool} ${JSON.stringify(given).slice(0, 200)}`, JSON.stringify(given, null, 2));

/** @param {{tool: string, text: string, isError?: boolean}} result */
export const result = ({ tool, text, isError }) => aside(`${isError ? "✗" : "←"} ${tool}: ${text.slice(0, 200)}`, text, isError ? "bad" : "");

/** Adds those that `node` lacks, so what the reader has opened stays open. @param {HTMLElement} node @param {Json[]} messages */
export function extend(node, messages) {
  for (const message of messages.filter(({ number }) => number > Number(node.dataset.last ?? -1))) {
    node.dataset.last = message.number;
    if (message.role === "tool") node.append(result(message));
    else if (message.role === "reminder") node.append(aside("A note from khabot", message.text));
    else if (message.text) node.append(speech(message.role, message.text));
    node.append(...(message.calls ?? []).map((/** @type {Json} */ each) => call(each.name, each.arguments)));
  }
}
