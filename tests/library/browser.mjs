// Serves the example in DIRECTORY to headless Chromium, and prints what the page shows once the program has ended.
//
// The workers get no answer until all have asked, and until the page's timer has gone on ticking for a while after that.
//
// Usage: node browser.mjs DIRECTORY
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, extname, join } from "node:path";
import { text } from "node:stream/consumers";

const [WORKERS, TICKS, PATIENCE] = [4, 20, 180_000];
const TYPES = { ".html": "text/html", ".mjs": "text/javascript" };
const PROBE = `<script>
  const report = (body) => fetch("/report", { method: "POST", body });
  const watch = (id, react) => {
    const element = document.getElementById(id);
    new MutationObserver(() => react(element.textContent)).observe(element, { childList: true });
  };
  addEventListener("error", (event) => report(event.message));
  watch("ticks", () => fetch("/tick"));
  watch("output", (shown) => shown.includes("exit code") && report(shown + "isolated: " + crossOriginIsolated));
</script>`;

const directory = process.argv[2];
const held = [];
let ticks = 0;

function send(response, path, extra = "") {
  const file = join(directory, basename(path));
  if (!existsSync(file)) return response.writeHead(404).end();
  response.writeHead(200, { "content-type": TYPES[extname(file)] ?? "application/octet-stream" });
  response.end(Buffer.concat([readFileSync(file), Buffer.from(extra)]));
}

const server = createServer(async (request, response) => {
  const { pathname, search } = new URL(request.url, "http://localhost");
  if (search) return held.push(() => send(response, pathname));
  if (pathname === "/") return send(response, "index.html", PROBE);
  if (pathname === "/report") server.emit("report", await text(request));
  if (pathname === "/tick" && held.length === WORKERS && ++ticks === TICKS) held.forEach((answer) => answer());
  send(response, pathname);
});
await once(server.listen(0, "127.0.0.1"), "listening");

const flags = [
  ...["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", `--user-data-dir=${join(directory, "profile")}`],
  // It is to reach nothing but this server.
  ...["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server"],
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  // Its sandbox does not start for root.
  ...(process.getuid() === 0 ? ["--no-sandbox"] : []),
];
const browser = spawn("chromium", [...flags, `http://127.0.0.1:${server.address().port}/`], { stdio: "ignore" });
const exited = once(browser, "exit");
try {
  const reported = once(server, "report", { signal: AbortSignal.timeout(PATIENCE) });
  const [report] = await Promise.race([reported, exited.then((status) => [`Chromium ended early: ${status}`])]);
  console.log(report);
} finally {
  browser.kill();
  await exited;
  server.close().closeAllConnections();
}
