// The heap over time and the histograms, as SVG.

const PLOT = { height: 200, left: 62, right: 26, top: 10, bottom: 24 };
const TICK_PIXELS = 64;

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// The least of 1, 2 and 5 times a power of ten that is at least `value`.
function decimalStep(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return unit * [1, 2, 5, 10].find((factor) => factor * unit >= value);
}

const binaryStep = (value) => 2 ** Math.ceil(Math.log2(Math.max(value, 1)));

// Axes in `holder` for values up to `highest`. `x` takes a fraction of the width.
function plot(holder, highest, stepFor, show) {
  const width = Math.max(holder.clientWidth, 200);
  const step = stepFor(highest / 5);
  const steps = Math.max(1, Math.ceil(highest / step));
  const inner = width - PLOT.left - PLOT.right;
  const floor = PLOT.height - PLOT.bottom;
  const x = (fraction) => PLOT.left + fraction * inner;
  const y = (value) => floor - (value / (steps * step)) * (floor - PLOT.top);
  const svg = shape("svg", { width, height: PLOT.height, role: "img" });
  for (let line = 0; line <= steps; line++) {
    const level = y(line * step);
    svg.append(
      shape("line", { class: "grid", x1: x(0), x2: x(1), y1: level, y2: level }),
      shape("text", { x: x(0) - 6, y: level + 4, "text-anchor": "end" }, show(line * step)),
    );
  }
  holder.replaceChildren(svg);
  const tick = (fraction, text) =>
    svg.append(shape("text", { x: x(fraction), y: floor + 16, "text-anchor": "middle" }, text));
  const box = (kind, from, to, top) =>
    svg.appendChild(shape("rect", { class: kind, x: x(from), width: (to - from) * inner, y: top, height: floor - top }));
  return { svg, x, y, inner, tick, box };
}

// Far from zero, three digits would give neighbouring ticks the same label.
const tickTime = (time, step) => (time < 100 * step ? duration(time) : `${(time / 1e9).toFixed(Math.max(0, 9 - Math.floor(Math.log10(step))))} s`);

const showNothing = (holder) => holder.replaceChildren(element("p", { className: "quiet" }, "None recorded."));

// The processes' curves added up. Each holds its last value until its next point, and then ends.
function addedTimelines(processes) {
  if (processes.length === 1) return processes[0].timeline;
  const steps = processes.flatMap(({ timeline }) => {
    const rises = timeline.map(([time, live], at) => [time, live - (timeline[at - 1]?.[1] ?? 0)]);
    const last = timeline.at(-1);
    return last ? [...rises, [last[0] + 1, -last[1]]] : [];
  });
  let live = 0;
  steps.sort((a, b) => a[0] - b[0]);
  const points = steps.map(([time, rise]) => [time, (live += rise)]);
  return points.filter(([time], at) => at + 1 < points.length && points[at + 1][0] > time);
}

const asSteps = (points) => points.flatMap((point, at) => (at ? [[point[0], points[at - 1][1]], point] : [point]));

function drawTimeline(now, base) {
  const holder = byId("timeline");
  const greatest = (at) => [...now, ...base].reduce((most, point) => Math.max(most, point[at]), 1);
  if (!now.length) return showNothing(holder);
  const end = greatest(0);
  const { svg, x, y, inner, tick, box } = plot(holder, greatest(1), binaryStep, bytes);
  const step = decimalStep((end * TICK_PIXELS) / inner);
  for (let time = 0; time <= end; time += step) tick(time / end, time ? duration(time) : "0");
  const corners = (points) => points.map(([time, live]) => `${x(time / end)},${y(live)}`).join(" ");
  svg.append(
    shape("polygon", { class: "area", points: corners([[now[0][0], 0], ...asSteps(now), [now.at(-1)[0], 0]]) }),
    shape("polyline", { class: "curve base", points: corners(asSteps(base)) }),
    shape("polyline", { class: "curve", points: corners(asSteps(now)) }),
  );
  explain(box("target", 0, 1, PLOT.top), (event) => {
    const at = ((event.clientX - svg.getBoundingClientRect().left - PLOT.left) / inner) * end;
    const point = at <= now.at(-1)[0] && now.findLast(([time]) => time <= at);
    return `${bytes(point ? point[1] : 0)} live after ${duration(Math.max(at, 0))}`;
  });
}

// `kind` names both the holder and the sites' list of [power of two, count]. A bar spans
// `doublings` of those.
function drawHistogram(kind, doublings, sites, show) {
  const bars = Array.from({ length: 65 }, () => ({ now: 0, base: 0 }));
  for (const site of sites) {
    for (const [power, blocks] of site[kind]) bars[Math.ceil(power / doublings)][site.isBase ? "base" : "now"] += blocks;
  }
  const heights = bars.map((bar) => Math.max(bar.now, bar.base));
  if (!heights.some(Boolean)) return showNothing(byId(kind));
  const first = Math.max(0, heights.findIndex(Boolean) - 1);
  const shown = bars.slice(first, heights.findLastIndex(Boolean) + 2);
  const total = shown.reduce((sum, bar) => sum + bar.now, 0);
  const { y, inner, tick, box } = plot(byId(kind), Math.max(...heights), decimalStep, briefCount);
  const stride = Math.ceil((shown.length * TICK_PIXELS) / inner);
  shown.forEach((bar, at) => {
    const part = (fraction) => (at + fraction) / shown.length;
    // A few blocks among millions must not look like none.
    const top = (blocks) => (blocks ? Math.min(y(blocks), y(0) - 1.5) : y(0));
    const limit = show(2 ** (doublings * (first + at)));
    if (data.base) box("mark base", part(0.1), part(0.5), top(bar.base));
    box("mark", part(data.base ? 0.5 : 0.1), part(0.9), top(bar.now));
    if (at % stride === 0) tick(part(0.5), `≤${limit}`);
    const earlier = data.base ? `\n${count(bar.base)} in the base` : "";
    explain(box("target", part(0), part(1), PLOT.top), () =>
      `Up to ${limit}\n${count(bar.now)} blocks, ${percent(bar.now, total)}${earlier}`);
  });
}
