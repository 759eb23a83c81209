// Calls a module's functions as they are asked for.

import { Socket } from "node:net";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";

const CHANNEL_FD = 3;

/**
 * A name, `...name` for the rest, or the names of a destructured object.
 * @typedef {string | string[]} Place
 */

/**
 * @param {Place[]} places
 * @param {Record<string, any>} named
 * @returns {unknown[]}
 */
function arrange(places, named) {
  const given = new Map(Object.entries(named));
  return places.flatMap((place) => {
    if (Array.isArray(place)) {
      return [Object.fromEntries([...given].filter(([name]) => place.includes(name)))];
    }
    return place.startsWith("...") ? (given.get(place.slice(3)) ?? []) : [given.get(place)];
  });
}

/**
 * @param {string} _key
 * @param {unknown} value
 * @returns {unknown}
 */
function asJson(_key, value) {
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  return typeof value === "bigint" ? String(value) : value;
}

/**
 * @param {string} url
 * @param {[string, Place[], Record<string, any>]} request
 * @returns {Promise<object>}
 */
async function answer(url, [name, places, named]) {
  const module = await import(url);
  const call = module[name] ?? module.default[name] ?? module.default;
  const exported = typeof module.default === "function" && module.default.name === name;
  let value = await (exported ? module.default : call).apply(module.default, arrange(places, named));
  if (typeof value?.next === "function") {
    const items = [];
    for await (const item of value) items.push(item);
    value = items;
  }
  if (value instanceof ArrayBuffer) value = new Uint8Array(value);
  if (value instanceof Uint8Array) return { file: ["output", Buffer.from(value).toString("base64")] };
  return { value: value ?? null };
}

const url = pathToFileURL(process.env.KHABOT_MODULE ?? "").href;
delete process.env.KHABOT_CODE;
const channel = new Socket({ fd: CHANNEL_FD });
for await (const line of createInterface({ input: channel })) {
  let reply;
  try {
    reply = JSON.stringify(await answer(url, JSON.parse(line)), asJson);
  } catch (error) {
    const text = (error instanceof Error && error.stack) || inspect(error);
    const own = text.split("\n").filter((frame) => !/^\s+at .*(data:text|node:internal)/.test(frame));
    reply = JSON.stringify({ error: own.join("\n").slice(0, 8000) });
  }
  channel.write(`${reply}\n`);
}
process.exit();
