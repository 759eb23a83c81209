// Gives the code `tools` and `console`, starts it, and gives the host what drives it.

/**
 * @param {{send(line: string): void, evaluate(code: string): Promise<{value: unknown}>, outOfMemory: string}} host
 * @param {string} code
 */
(host, code) => {
  const { parse, stringify } = JSON;
  /** @type {Map<number, (result: any) => void>} */
  const waiting = new Map();
  /** @type {{done: string | null} | {failed: string} | undefined} */
  let outcome;
  let lastId = 0;
  /** @type {Map<unknown, unknown>} The reason of each rejected promise that nothing has caught. */
  const uncaught = new Map();
  const stubs = new WeakSet();

  /** @param {object} message */
  const send = (message) => host.send(stringify(message, (_, item) => item?.toWellFormed?.() ?? item));

  /** @param {unknown} value */
  const toJson = (value) =>
    stringify(value, (_, item) => {
      if (item instanceof Map) return Object.fromEntries(item);
      if (item instanceof Set) return [...item];
      if (item instanceof Promise) return "[a promise that was not awaited]";
      // @ts-expect-error TypeScript does not know `rawJSON` yet.
      if (typeof item === "bigint") return JSON.rawJSON(String(item));
      return item instanceof Error ? String(item) : item;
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
    if (another || (key !== "result" && key !== "content")) return data;
    if (only === text) return parsedIfJson(text);
    return key === "result" && toJson(parsedIfJson(text)) !== toJson(data) ? only : data;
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
  const print = (...values) => send({ log: values.map(show).join(" ") });

  /** @param {string} name */
  const stub = (name) => {
    const bound = call.bind(null, name);
    stubs.add(bound);
    return bound;
  };

  /** @param {any} error */
  const explain = (error) => {
    // With no memory left, the engine may not even make its error.
    if (error === null || String(error) === "InternalError: out of memory") return host.outOfMemory;
    const line = /code:(\d+)/.exec(error?.stack ?? "")?.[1];
    return `${error instanceof Error ? error : show(error)}${line ? ` (line ${line})` : ""}`;
  };

  Object.assign(globalThis, {
    console: { log: print, info: print, warn: print, error: print, debug: print },
    tools: new Proxy({}, { get: (_, name) => (typeof name === "string" && name !== "then" ? stub(name) : undefined) }),
    /** @type {(promise: unknown, reason: unknown, isHandled: boolean) => unknown} */
    $rejected: (promise, reason, isHandled) => (isHandled ? uncaught.delete(promise) : uncaught.set(promise, reason)),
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
    if (stubs.has(/** @type {object} */ (value))) return "[a tool; call it, or see its schema with tools.tool_search]";
    const result = typeof value === "function" ? await value() : value;
    return result === undefined ? null : show(result);
  };

  start().then(
    (done) => (outcome = { done }),
    (error) => (outcome = { failed: explain(error) }),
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
      const lost = [...uncaught.values()].map((error) => `an error was not awaited: ${explain(error)}`);
      if (lost.length > 0 && !(outcome && "failed" in outcome)) send({ failed: lost.join("\n") });
      else send(outcome ?? { failed: "the code awaits a promise that nothing will settle" });
      return true;
    },
  };
};
