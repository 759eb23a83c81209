// Signs in, routes, and keeps the open page up to date.
import { agentsPage } from "./agents.js";
import { callsPage, noteCalls } from "./calls.js";
import { card, empty, fill, h } from "./dom.js";
import { evalsPage } from "./evals.js";
import { Offline, SignedOut, follow, signIn } from "./hub.js";
import { schedulesPage } from "./schedules.js";
import { serversPage } from "./servers.js";
import { toolsPage } from "./tools.js";
import { needs } from "./waiting.js";
import { tone } from "./words.js";

/** @type {Record<string, (path: string[], left: AbortSignal) => import("./dom.js").Page>} */
const PAGES = { servers: serversPage, tools: toolsPage, calls: callsPage, agents: agentsPage, schedules: schedulesPage, evals: evalsPage };

/** @param {string} selector */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const [main, root] = [find("main"), document.documentElement];
let leaving = new AbortController();
let refresh = async () => {};

async function open() {
  if (location.hash.startsWith("#sign-in=")) {
    await signIn(location.hash.slice("#sign-in=".length));
    history.replaceState(null, "", "#/servers");
  }
  const [wanted, ...path] = location.hash.slice(2).split("/").map(decodeURIComponent);
  const name = Object.hasOwn(PAGES, wanted) ? wanted : "servers";
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.getAttribute("href") === `#/${name}` ? "page" : null;
  document.title = `${name[0].toUpperCase()}${name.slice(1)} · khabot`;
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [page, trouble] = [PAGES[name](path, signal), h("div", "stack")];
  fill(main, h("div", "stack", trouble, page.node));
  (main.querySelector("textarea") ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
  refresh = oneAtATime(async () => {
    try {
      const [, waiting] = await Promise.all([page.refresh(), needs()]);
      Object.assign(find("#waiting"), { textContent: waiting.length, hidden: waiting.length === 0 });
      page.node.hidden = false;
      fill(trouble);
    } catch (error) {
      page.node.hidden = error instanceof SignedOut;
      fill(trouble, card(null, explanation(error)));
    }
  });
  await refresh();
}

/** @param {unknown} error */
function explanation(error) {
  if (error instanceof SignedOut) return empty("You are not signed in", "A link signs in once, and lasts as long as the daemon. For a new one, run:", "khabot ui");
  if (error instanceof Offline) return empty("khabot does not answer", "If it has been stopped, start it and sign in again:", "khabot ui");
  return h("p", "bad prose", error instanceof Error ? error.message : String(error));
}

/** A request during a run is met by one more run after it. @param {() => Promise<void>} work */
function oneAtATime(work) {
  let wanted = 0;
  return async () => {
    if (wanted++) return;
    while (wanted) {
      wanted = 1;
      await work();
      wanted--;
    }
  };
}

/** @param {string} state */
const showLink = (state) => Object.assign(find("#link"), { textContent: state, className: `badge ${tone(state)}` });

let isKeeper = false;
let watching = new AbortController();

/** A browser has six connections for all its tabs, so of those that are hidden only one stays on. */
async function watch() {
  watching.abort();
  const { signal } = (watching = new AbortController());
  while (!signal.aborted && (isKeeper || !document.hidden)) {
    try {
      let isFirst = true;
      for await (const { calls, workspace } of follow("watch", {}, signal)) {
        showLink("live");
        Object.assign(find("#workspace"), { textContent: workspace?.split("/").pop() ?? "no project", title: workspace ?? "" });
        noteCalls(calls, isFirst);
        isFirst = false;
        if (!document.hidden) void refresh();
      }
    } catch {
      if (signal.aborted) return;
      showLink("offline");
      void refresh();
    }
    await new Promise((resolve) => setTimeout(resolve, 2000));
  }
}

root.dataset.theme = localStorage.getItem("khabot-theme") ?? "";
find("#theme").onclick = () => {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("khabot-theme", (root.dataset.theme = isDark ? "light" : "dark"));
};
addEventListener("hashchange", open);
addEventListener("stale", () => refresh());
void open().finally(() => {
  document.addEventListener("visibilitychange", watch);
  void watch();
  void navigator.locks?.request("khabot-keeper", () => {
    isKeeper = true;
    if (document.hidden) void watch();
    return new Promise(() => {});
  });
});
