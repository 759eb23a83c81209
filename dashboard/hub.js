// The control API, from a browser.

/** @typedef {any} Json */

const KEY = "khabot-visit";

export class SignedOut extends Error {}

export class Refusal extends Error {
  /** @param {{code: number, message: string}} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/** A link that is used up leaves an earlier visit as it is. @param {string} code */
export async function signIn(code) {
  const response = await fetch("sign-in", { method: "POST", headers: { Authorization: `Visit ${code}` } });
  if (response.ok) localStorage.setItem(KEY, await response.text());
}

/** @param {string} method @param {object} params @param {string} accept @param {AbortSignal} [signal] */
async function post(method, params, accept, signal) {
  const key = localStorage.getItem(KEY);
  if (!key) throw new SignedOut();
  const headers = { Authorization: `Visit ${key}`, "Content-Type": "application/json", Accept: accept };
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
  const response = await fetch("/rpc", { method: "POST", headers, body, signal });
  if (response.status === 401) throw new SignedOut();
  return response;
}

/** @param {string} method @returns {Promise<Json>} */
export async function ask(method, params = {}) {
  const { result, error } = await (await post(method, params, "application/json")).json();
  if (error) throw new Refusal(error);
  return result;
}

/** A subscription's events. @param {string} method @param {object} params @param {AbortSignal} [signal] @returns {AsyncGenerator<Json>} */
export async function* follow(method, params, signal) {
  const response = await post(method, params, "application/json, text/event-stream", signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; (part = await reader?.read()) && !part.done; ) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter((line) => line.startsWith("data: "))) {
      const { params } = JSON.parse(line.slice("data: ".length));
      if (params) yield params.result;
    }
  }
}
