// What the tests do to a report's page, all through its elements.

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const frame = (name) => all(".frame").find((it) => it.textContent === name);
const bars = (chart) => all(`#${chart} .mark`).filter((bar) => bar.getBBox().height > 0).length;

// How much of the flame graph's width a frame takes, in percent.
const share = (name) => (frame(name) ? Math.round((100 * frame(name).offsetWidth) / one("#flame").offsetWidth) : null);

function enter(selector, value, event) {
  one(selector).value = value;
  one(selector).dispatchEvent(new Event(event));
}

const key = (key) => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const rows = () => all("#top button").map((row) => row.textContent);

const back = () =>
  new Promise((arrived) => {
    addEventListener("popstate", arrived, { once: true });
    history.back();
  });

// Leaves the result of `steps` as the whole body, in JSON that needs no entities.
async function answer(steps) {
  let result;
  try {
    result = await steps();
  } catch (error) {
    result = error.stack;
  }
  const escape = (special) => `\\u00${special.charCodeAt(0).toString(16)}`;
  document.body.textContent = JSON.stringify(result).replace(/[<>&]/g, escape);
}
