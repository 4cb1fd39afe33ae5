// Each site's growth over a series of snapshots.

const hueOf = (rank) => `hsl(${(6 + 137 * rank) % 360} 70% 48%)`;

function drawGrowth(metric) {
  if (!data.growth) return;
  const { times } = data.growth;
  const curves = data.growth.curves[metric.index];
  const holder = byId("growth");
  byId("growth-section").hidden = false;
  byId("growth-caption").textContent = `${metric.title}, in ${times.length} snapshots of all processes`;
  const entry = ([label, location, values], rank) => {
    const mark = element("i", {});
    mark.style.background = hueOf(rank);
    const growth = element("span", { className: "quiet" }, ` +${metric.show(values.at(-1) - values[0])}`);
    return element("li", {}, mark, label, element("span", { className: "location" }, ` ${location}`), growth);
  };
  byId("growth-legend").replaceChildren(...curves.map(entry));
  if (!curves.length) return holder.replaceChildren(element("p", { className: "quiet" }, "No site clearly grew."));

  const isCount = metric.key === "count";
  const highest = curves.reduce((most, [, , values]) => Math.max(most, ...values), 1);
  const { svg, x, y, inner, tick, box } = plot(holder, highest, isCount ? decimalStep : binaryStep, isCount ? briefCount : bytes);
  const span = Math.max(times.at(-1) - times[0], 1);
  const along = (time) => (time - times[0]) / span;
  const step = decimalStep((span * TICK_PIXELS * 1.5) / inner);
  for (let time = Math.ceil(times[0] / step) * step; time <= times.at(-1); time += step) tick(along(time), tickTime(time, step));
  curves.forEach(([, , values], rank) => {
    const points = values.map((value, at) => [x(along(times[at])), y(value)]);
    const line = svg.appendChild(shape("polyline", { class: "curve", points: points.join(" ") }));
    line.style.stroke = hueOf(rank);
    svg.append(...points.map(([cx, cy]) => shape("circle", { cx, cy, r: 2.5, fill: hueOf(rank) })));
  });
  times.forEach((time, at) => {
    const between = (other) => along((time + (times[other] ?? time)) / 2);
    const figures = curves.map(([label, location, values]) => `${metric.show(values[at])}  ${label} ${location}`);
    explain(box("target", between(at - 1), between(at + 1), PLOT.top), () => [`After ${duration(time)}`, ...figures].join("\n"));
  });
}
