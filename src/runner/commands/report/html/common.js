"use strict";
// Numbers, elements and the tooltip. Text reaches the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function scaled(value, step, units) {
  let power = 0;
  for (; value >= step && power < units.length - 1; power++) value /= step;
  return `${Number(value.toFixed(value < 100 && power > 0 ? 1 : 0))} ${units[power]}`.trim();
}

const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
const duration = (nanoseconds) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);
const briefCount = (value) => scaled(value, 1000, ["", "k", "M", "G", "T"]);
const count = (value) => Math.round(value).toLocaleString("en");
const percent = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;

const METRICS = [
  { key: "allocated", title: "Bytes allocated", show: bytes },
  { key: "count", title: "Blocks allocated", show: count },
  { key: "peak", title: "Live at the peak", show: bytes },
  { key: "live", title: data.profile.isRunning ? "Live now" : "Live at the end", show: bytes },
].map((metric, index) => ({ ...metric, index }));

// One metric summed over some sites, in the profile and in the base.
class Sum {
  now = 0;
  base = 0;
  variance = 0;

  add(site, metric) {
    this[site.isBase ? "base" : "now"] += site.values[metric.index];
    this.variance += site.errors[metric.index] ** 2;
    return this;
  }

  // Half the 95% interval: of the figure or, with a base, of the change.
  get margin() {
    return 1.96 * Math.sqrt(this.variance);
  }

  get change() {
    return this.now - this.base;
  }

  get isClear() {
    return this.change !== 0 && Math.abs(this.change) >= this.margin;
  }

  marginText() {
    return this.margin && this.now && !data.base ? `±${Math.ceil((100 * this.margin) / this.now)}%` : "";
  }

  percentText() {
    if (!this.base) return "new";
    return `${this.change < 0 ? "−" : "+"}${percent(Math.abs(this.change), this.base)}`;
  }

  changeText(metric) {
    if (!this.change) return "no change";
    const margin = this.margin ? ` ±${metric.show(this.margin)}` : "";
    const doubt = this.isClear ? "" : " (within the error)";
    return `${this.change < 0 ? "−" : "+"}${metric.show(Math.abs(this.change))}${margin}${doubt}`;
  }
}

const sumOf = (sites, metric) => sites.reduce((sum, site) => sum.add(site, metric), new Sum());

function explain(target, describe) {
  const tip = byId("tip");
  target.addEventListener("pointermove", (event) => {
    tip.textContent = describe(event);
    tip.hidden = false;
    const fitsBelow = event.clientY + tip.offsetHeight + 24 < innerHeight;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
    tip.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - tip.offsetHeight - 10}px`;
  });
  target.addEventListener("pointerleave", () => (tip.hidden = true));
}
