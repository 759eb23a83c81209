// The servers, and one of them with its instances, its changed tools and its log.
import { badge, block, button, card, empty, h, heading, link, problems, row, show, stack, table, tiles, toast } from "./dom.js";
import { ask } from "./hub.js";
import { count, number, size } from "./words.js";

/** @typedef {import("./hub.js").Json} Json */

/** Listing every tool is the one costly question, so it is asked only this often. */
const COSTS_MS = 10_000;

/** @param {string[]} path @returns {import("./dom.js").Page} */
export function serversPage([name]) {
  const [overview, details, log] = [stack(), stack(), block("")];
  let costs = { servers: /** @type {Json[]} */ ([]), exposure: /** @type {Json} */ (null), at: 0 };
  const title = name
    ? heading(name, link("← All servers", "servers"), button("Restart", () => restart(name)))
    : heading("Servers", "They start when they are first used, and stop when they are idle.");
  const logCard = card(name ? "Log" : "The hub's log", log);

  async function draw() {
    const [status, memory] = await Promise.all([ask("status"), ask("memory")]);
    const named = [...status.servers, ...costs.servers.filter(({ name }) => !status.servers.some((/** @type {Json} */ own) => own.name === name))];
    const servers = named.map((server) => ({
      state: "stopped", instances: [], changed: [], ...server, ...costs.servers.find(({ name }) => name === server.name), memory: memory[server.name],
    }));
    if (name) show(overview, servers.find((server) => server.name === name) ?? null, one);
    else show(overview, { servers, problems: status.problems, exposure: costs.exposure }, all);
    return status.servers.find((/** @type {Json} */ server) => server.name === name);
  }

  async function refresh() {
    const [server, text] = await Promise.all([draw(), ask("log", { server: name })]);
    show(details, server?.changed.length ? await ask("changes", { server: name }) : [], (changes) => changes.map(change));
    const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 4;
    show(log, text, (text) => text || "It has printed nothing.");
    if (isAtEnd) log.scrollTop = log.scrollHeight;
    if (Date.now() - costs.at > COSTS_MS) {
      const { servers, exposure } = await ask("tools");
      costs = { servers, exposure, at: Date.now() };
      await draw();
    }
  }
  return { node: stack(title, overview, details, logCard), refresh };
}

/** @param {string} name */
async function restart(name) {
  const [{ error, tools }] = await ask("restart", { name });
  toast(error ?? `Restarted ${name}, with ${count(tools, "tool")}.`);
}

/** @param {Json[]} items @param {string} key */
const sum = (items, key) => items.reduce((total, item) => total + (item[key] ?? 0), 0);

/** @param {{servers: Json[], problems: string[], exposure: Json}} data */
function all({ servers, problems: faults, exposure }) {
  const rows = servers.map((server) => [
    link(server.name, "servers", server.name),
    row(badge(server.state), server.changed.length > 0 && badge("changed")),
    server.tools ?? "–",
    server.tokens ? number(server.tokens) : "–",
    size(server.memory),
    server.instances.length,
    sum(server.instances, "restarts"),
  ]);
  const own = ["fs", "shell", "web", "recall", "embed", "agents", "tasks"];
  return [
    problems(faults),
    tiles({
      Running: `${servers.filter(({ state }) => state === "running").length} of ${servers.length}`,
      Tools: number(sum(servers, "tools")),
      "Tokens for an editor": exposure ? number(exposure.tokens) : "–",
      "Servers' memory": size(sum(servers, "memory")),
    }),
    servers.every(({ name }) => own.includes(name)) && card(null, empty("No servers of yours yet", "Bring them over from your editors, or add one.", "khabot init\nkhabot add time -- uvx mcp-server-time")),
    card(null, table(["Server", "State", "Tools", "Tokens+", "Memory", "Instances+", "Restarts+"], rows)),
  ];
}

/** @param {Json} server */
function one(server) {
  if (!server) return card(null, empty("There is no such server", "It may have been removed from the settings."));
  const rows = server.instances.map((/** @type {Json} */ each) => [each.workspace ?? "shared", each.pid ?? "–", each.protocol ?? "starting", each.clients, each.calls, each.restarts]);
  return [
    problems(server.error ? [server.error] : []),
    tiles({ State: badge(server.state), Tools: server.tools ?? "–", Tokens: number(server.tokens ?? 0), Memory: size(server.memory) }),
    card("Instances", rows.length ? table(["Workspace", "Process", "Protocol+", "Clients+", "Calls+", "Restarts"], rows) : h("p", "quiet", "None is running. One starts with the next call.")),
  ];
}

/** @param {{server: string, tool: string, fingerprint: string, diff: string}} change */
function change({ server, tool, fingerprint, diff }) {
  const lines = diff.split("\n").map((line) => h("span", line.startsWith("+") ? "good" : line.startsWith("-") ? "bad" : "", `${line}\n`));
  const approve = button("Approve", () => ask("approve", { server, fingerprints: [fingerprint] }), "primary");
  return h("section", "card stack attention", h("div", "row spread", h("h2", {}, `${tool} has changed`), approve), h("pre", { tabIndex: 0 }, lines));
}
