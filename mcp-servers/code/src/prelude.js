// Gives the code `tools` and `console`, starts it, and gives the host what drives it.

/**
 * @param {{send(line: string): void, evaluate(code: string): Promise<{value: unknown}>, outOfMemory: string}} host
 * @param {string} code
 */
(host, code) => {
  const MAX_LOG = 1 << 20;
  const { parse, stringify } = JSON;
  /** @type {Map<number, (result: any) => void>} */
  const waiting = new Map();
  /** @type {{done: string} | {failed: string} | undefined} */
  let outcome;
  let [lastId, log] = [0, ""];

  /** @param {unknown} value */
  const toJson = (value) =>
    stringify(value, (_, item) => {
      if (item instanceof Map) return Object.fromEntries(item);
      if (item instanceof Set) return [...item];
      if (item instanceof Promise) return "[a promise that was not awaited]";
      return typeof item === "bigint" || item instanceof Error ? String(item) : item;
    });

  /** @param {unknown} value */
  const show = (value) => (typeof value === "string" ? value : (toJson(value) ?? "undefined"));

  /**
   * An integer that a number would round stays text.
   * @param {string} text
   * @returns {any}
   */
  const parseExactly = (text) => {
    /** @type {(key: string, value: unknown, found?: {source?: string}) => unknown} */
    const exact = (_, value, found) =>
      /^-?\d+$/.test(found?.source ?? "") && !Number.isSafeInteger(value) ? found?.source : value;
    return /\d{16}/.test(text) ? parse(text, exact) : parse(text);
  };

  /** @param {string} text */
  const parsedIfJson = (text) => {
    try {
      const value = parseExactly(text);
      // "1.10" is a version as likely as a number.
      return typeof value === "object" || String(value) === text.trim() ? value : text;
    } catch (error) {
      if (error instanceof SyntaxError) return text;
      throw error;
    }
  };

  /**
   * @param {string} name
   * @param {{content?: any[], structuredContent?: any, isError?: boolean}} result
   */
  const valueOf = (name, { content = [], structuredContent: data, isError }) => {
    const texts = content.filter((block) => block.type === "text").map((block) => block.text);
    const text = texts.join("\n");
    if (isError) throw new Error(`${name}: ${text}`);
    if (data == null) return texts.length === content.length ? parsedIfJson(text) : content;
    // Servers wrap what is no object under one key, since older clients take nothing else.
    const [[key, only] = [], another] = Object.entries(data);
    const isWrapper = !another && (key === "result" || only === text) && !text.startsWith(`{"${key}"`);
    return isWrapper ? only : data;
  };

  /**
   * @param {string} name
   * @param {unknown} given
   */
  const call = async (name, given = {}) => {
    const id = ++lastId;
    host.send(toJson({ call: { id, name, arguments: given } }));
    return valueOf(name, await new Promise((resolve) => waiting.set(id, resolve)));
  };

  /** @param {unknown[]} values */
  const print = (...values) => {
    if (log.length < MAX_LOG) log += `${values.map(show).join(" ")}\n`;
  };

  Object.assign(globalThis, {
    console: { log: print, info: print, warn: print, error: print, debug: print },
    tools: new Proxy(
      {},
      { get: (_, name) => (typeof name === "string" && name !== "then" ? call.bind(null, name) : undefined) },
    ),
  });

  const start = async () => {
    let started;
    try {
      started = host.evaluate(code);
    } catch {
      // It did not compile, so nothing has run. It may be the body of a function, with `return`.
      started = host.evaluate(`(async () => {${code}\n})()`);
    }
    const value = await (await started).value;
    const result = typeof value === "function" ? await value() : value;
    return result === undefined && log ? "" : show(result);
  };

  start().then(
    (text) => (outcome = { done: log + text }),
    (error) => {
      // With no memory left, the engine cannot even make its error.
      const isMemory = error === null || String(error).includes("out of memory");
      const line = /code:(\d+)/.exec(error?.stack ?? "")?.[1];
      const what = isMemory ? host.outOfMemory : error instanceof Error ? String(error) : show(error);
      outcome = { failed: `${log}${what}${line ? ` (line ${line})` : ""}` };
    },
  );

  return {
    /** @param {string} line */
    answer(line) {
      const [id, result] = parseExactly(line);
      waiting.get(id)?.(result);
      waiting.delete(id);
    },
    // Calls that were not awaited are seen through, so that none has an unknown outcome.
    finish() {
      if (waiting.size > 0) return false;
      const last = outcome ?? { failed: `${log}it awaits a promise that nothing will settle` };
      host.send(stringify(last, (_, item) => item?.toWellFormed?.() ?? item));
      return true;
    },
  };
};
