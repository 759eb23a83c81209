// The official TypeScript clients. Follows a plan, reports, and stays attached until stdin closes.
import { once } from "node:events";

const plan = JSON.parse(process.argv[2]);
const isV1 = plan.client === "typescript-1";
const modules = isV1
  ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"]
  : ["client", "client/stdio"];
const loaded = await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)));
const sdk = Object.assign({}, ...loaded);

const transport = plan.url
  ? new sdk.StreamableHTTPClientTransport(new URL(plan.url), {
      requestInit: { headers: plan.headers },
    })
  : new sdk.StdioClientTransport(plan.stdio);
const options = plan.era === "modern" ? { versionNegotiation: { mode: "auto" } } : {};
const client = new sdk.Client({ name: plan.client, version: "1" }, options);
await client.connect(transport);

const report = { version: client.getNegotiatedProtocolVersion?.(), progress: 0, results: [] };
const watching = { onprogress: () => report.progress++ };
report.tools = (await client.listTools()).tools.map((tool) => tool.name);
for (const [name, args] of plan.calls) {
  const rest = isV1 ? [undefined, watching] : [watching];
  report.results.push(await client.callTool({ name, arguments: args }, ...rest));
}
report.prompt = (await client.getPrompt({ name: plan.prompt })).messages[0].content.text;
report.resource = (await client.readResource({ uri: plan.resource })).contents[0].text;
console.log(JSON.stringify(report));

await once(process.stdin.resume(), "end");
await client.close();
