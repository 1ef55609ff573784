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
page.on("console", (message) => {
  if (message.type() === "error" && !message.text().startsWith("WebSocket connection"))
    faults.push(message.text());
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
