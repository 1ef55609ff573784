// Usage: node driver.mjs NPM_PREFIX CHROMIUM
// Keeps one page open. Each line of input, ["step", argument, ...], is answered by {"result"} or {"error"}.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

import * as steps from "./steps.mjs";

const [prefix, executablePath] = process.argv.slice(2);
const { chromium } = createRequire(`${prefix}/`)("playwright-core");
const browser = await chromium.launch({
  executablePath,
  args: [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
// Drawing without a GPU is slow, so the molecule moves only when a test asks.
const page = await browser.newPage({
  viewport: { width: 1200, height: 800 },
  reducedMotion: "reduce",
  locale: "en-GB",
});
page.setDefaultTimeout(Number(process.env.PLEAT_BROWSER_PATIENCE_S ?? 120) * 1000);

/** Whatever the page does that it never should. */
const faults = [];
page.on("pageerror", (error) => faults.push(error.stack));
page.on("dialog", (dialog) => {
  if (dialog.type() !== "beforeunload") faults.push(`a script opened a dialog: ${dialog.message()}`);
  else if (page.listenerCount("dialog") === 1) void dialog.accept();
});
/**
 * Tests stop daemons under the page. Chromium asks for the tab's icon again after each change of view,
 * in its own time, so that request may find the daemon gone, as the WebSocket may.
 */
const EXPECTED = [/^WebSocket connection/, /net::ERR_.*\/icon\.svg$/, /net::ERR_BLOCKED_BY_CLIENT/];
page.on("console", (message) => {
  const report = `${message.text()} at ${message.location().url}`;
  if (message.type() === "error" && !EXPECTED.some((pattern) => pattern.test(report))) faults.push(report);
});
page.on("request", (request) => {
  if (!request.url().startsWith("http://127.0.0.1:")) faults.push(`it asked for ${request.url()}`);
});

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...values] = JSON.parse(line);
  const reply = await steps[name](page, ...values).then(
    (result) => ({ result }),
    (error) => ({ error: error.message }),
  );
  console.log(JSON.stringify(faults.length > 0 ? { error: faults.splice(0).join("\n") } : reply));
}
await browser.close();
