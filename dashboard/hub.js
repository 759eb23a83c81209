// The control API, from a browser.

/** @typedef {any} Json */

const KEY = "khabot-visit";

export class SignedOut extends Error {}

export class Offline extends Error {}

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
  const key = response.ok && (await response.text());
  if (key) [localStorage, sessionStorage].forEach((storage) => storage.setItem(KEY, key));
}

/** @param {string} method @param {object} params @param {string} accept @param {AbortSignal} [signal] */
async function post(method, params, accept, signal) {
  // A key stands for a workspace, so a tab keeps to its own for as long as that is good.
  const key = sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
  if (!key) throw new SignedOut();
  sessionStorage.setItem(KEY, key);
  const headers = { Authorization: `Visit ${key}`, "Content-Type": "application/json", Accept: accept };
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
  const response = await fetch("/rpc", { method: "POST", headers, body, signal }).catch((error) => {
    throw signal?.aborted ? error : new Offline("khabot does not answer.");
  });
  if (response.status !== 401) return response;
  sessionStorage.removeItem(KEY);
  throw new SignedOut("You are not signed in.");
}

/** @param {string} method @param {object} [params] @param {AbortSignal} [signal] @returns {Promise<Json>} */
export async function ask(method, params = {}, signal) {
  const { result, error } = await (await post(method, params, "application/json", signal)).json();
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
