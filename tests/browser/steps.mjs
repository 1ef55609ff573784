// What a person can do with the page, by the names that the page shows.

const within = (page, selector) => page.locator(selector ?? "body");
const field = (page, label) => page.getByLabel(label, { exact: true }).filter({ visible: true });

export async function open(page, url) {
  await page.goto("about:blank");
  await page.goto(url);
}

export const leave = (page) => page.goto("about:blank").then(() => null);
export const go = (page, view) => page.getByRole("link", { name: view }).click();
export const click = (page, name, selector) =>
  within(page, selector).getByRole("button", { name, exact: true }).click();
export const fill = (page, label, text, selector) => field(within(page, selector), label).fill(text);
export const type = (page, label, text) => field(page, label).pressSequentially(text);
export const unfold = (page, selector) => page.locator(`${selector} summary`).click();
export const isOn = (page, label) => field(page, label).isChecked();
export const attribute = (page, selector, name) => page.locator(selector).first().getAttribute(name);
export const select = (page, label, choice) => field(page, label).selectOption({ label: choice });
export const toggle = (page, label) => field(page, label).click();
export const value = (page, label) => field(page, label).inputValue();
export const focus = (page, name) => page.getByRole("button", { name, exact: true }).focus();
export const gone = (page, selector) => page.locator(selector).waitFor({ state: "hidden" });
export const count = (page, selector) => page.locator(selector).count();
export const texts = (page, selector) => page.locator(selector).allInnerTexts();

/** Makes the next request for this file fail, as when the daemon stops at that moment. */
export async function blockOnce(page, file) {
  await page.route(`**/${file}`, (route) => route.abort("blockedbyclient"), { times: 1 });
}

export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** With one step, the pointer is seen only where it ends. */
export async function drag(page, from, to, steps = 24) {
  await page.getByRole("button", { name: from }).hover();
  const { x, y } = await page.getByRole("button", { name: to }).boundingBox();
  await page.mouse.down();
  await page.mouse.move(x + 5, y + 5, { steps });
  await page.mouse.up();
}

/** Presses the buttons so quickly that no answer of the daemon's can come between. */
export const clickAtOnce = (page, ...names) =>
  page.evaluate((wanted) => {
    const buttons = [...document.querySelectorAll("button")];
    for (const name of wanted)
      buttons.find((button) => (button.ariaLabel ?? button.textContent) === name).click();
  }, names);

/** Tries to reload, stays if the browser asks, and returns whether it asked. */
export async function asksBeforeReload(page) {
  let stay;
  const asked = new Promise((resolve) => (stay = (dialog) => dialog.dismiss().then(() => resolve(true))));
  page.once("dialog", stay);
  const loaded = page.waitForEvent("load").then(
    () => false,
    () => false,
  );
  await page.evaluate(() => void setTimeout(() => location.reload()));
  const answer = await Promise.race([asked, loaded]);
  page.off("dialog", stay);
  return answer;
}

/** How far the top of one element is below the window's, once another has been scrolled to. */
export async function topWhileShowing(page, selector, other) {
  await page.locator(other).evaluate((element) => element.scrollIntoView());
  return (await page.locator(selector).boundingBox()).y;
}

/** The most lines that the text of any of these elements takes. */
export const lines = (page, selector) =>
  page.locator(selector).evaluateAll((elements) =>
    Math.max(
      ...elements.map((element) => {
        const range = document.createRange();
        range.selectNodeContents(element);
        return range.getClientRects().length;
      }),
    ),
  );

/** Waits until an element is shown with text that matches, and returns its text. */
export async function see(page, selector, pattern = "") {
  const found = page
    .locator(selector)
    .filter({ hasText: new RegExp(pattern), visible: true })
    .first();
  await found.waitFor();
  return found.innerText();
}

export async function resize(page, width, height, colorScheme = "light") {
  await page.setViewportSize({ width, height });
  await page.emulateMedia({ colorScheme });
}

/** How many pixels the page is wider than the window. */
export const overflow = (page) => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);

export async function screenshot(page, path, fullPage = true) {
  await page.screenshot({ path, fullPage });
}

/** The share of an element's pixels that differ from its background, and their bounds as shares of its size. */
export async function ink(page, selector) {
  const png = [...(await page.locator(selector).screenshot())];
  return page.evaluate(async (bytes) => {
    const picture = await createImageBitmap(new Blob([new Uint8Array(bytes)]));
    const { width, height } = picture;
    const context = new OffscreenCanvas(width, height).getContext("2d");
    context.drawImage(picture, 0, 0);
    const { data } = context.getImageData(0, 0, width, height);
    const ink = { share: 0, left: 1, right: 0, top: 1, bottom: 0, sum: 0 };
    for (let i = 0; i < width * height; ++i) {
      if (Math.min(...data.subarray(4 * i, 4 * i + 3)) > 190) continue;
      const [x, y] = [(i % width) / width, Math.floor(i / width) / height];
      ink.share += 1 / (width * height);
      ink.sum += i * data[4 * i];
      [ink.left, ink.right] = [Math.min(ink.left, x), Math.max(ink.right, x)];
      [ink.top, ink.bottom] = [Math.min(ink.top, y), Math.max(ink.bottom, y)];
    }
    return ink;
  }, png);
}
