// One process's resident memory over time, in its four parts.

const PART_COLOURS = ["#3b7de0", "#e3a008", "#b157d6", "#8a94a3"];

function drawResident(processes) {
  const measured = processes.filter(({ resident }) => resident);
  const process = measured.find(({ resident }) => resident.isForemost) ?? measured[0];
  byId("resident-section").hidden = !process;
  if (!process) return;
  const { heap, verdict, readings, parts, mappersTitle, mappers } = process.resident;
  const upTo = (values, count) => values.slice(0, count).reduce((sum, value) => sum + value, 0);
  const [end, latest] = readings.at(-1);
  const highest = readings.reduce((most, [, values]) => Math.max(most, upTo(values)), 1);
  const whose = data.profile.processes.length > 1 ? ` of ${process.command.replace(/^\S*\//, "").slice(0, 40)} (pid ${process.pid})` : "";
  const when = process.ending === "running" ? "now" : "at the end";
  byId("resident-title").textContent = `Resident memory${whose}: ${bytes(upTo(latest))} ${when}`;
  byId("resident-caption").textContent = `${heap ? `On ${heap}. ` : ""}Its peak was ${bytes(highest)}.`;
  const spelt = verdict.split("`").map((text, at) => (at % 2 ? element("code", {}, text) : text));
  byId("verdict").replaceChildren(...spelt);

  const { svg, x, y, inner, tick, box } = plot(byId("resident"), highest, binaryStep, bytes);
  const span = Math.max(end, 1);
  const step = decimalStep((span * TICK_PIXELS * 1.5) / inner);
  for (let time = 0; time <= span; time += step) tick(time / span, time ? duration(time) : "0");
  // A single reading is drawn as a band.
  const drawn = readings.length > 1 ? readings : [[0, latest], [span, latest]];
  const edge = (count) => drawn.map(([time, values]) => `${x(time / span)},${y(upTo(values, count))}`);
  PART_COLOURS.forEach((fill, at) =>
    svg.append(shape("polygon", { fill, opacity: 0.8, points: [...edge(at + 1), ...edge(at).reverse()].join(" ") })));
  explain(box("target", 0, 1, PLOT.top), (event) => {
    const at = ((event.clientX - svg.getBoundingClientRect().left - PLOT.left) / inner) * span;
    const [time, values] = readings.findLast(([time]) => time <= at) ?? readings[0];
    return [`After ${duration(time)}`, ...parts.map((part, at) => `${bytes(values[at])} ${part}`)].join("\n");
  });
  const entry = (part, at) => {
    const mark = element("i", {});
    mark.style.background = PART_COLOURS[at];
    return element("li", {}, mark, `${bytes(latest[at])} ${part}`);
  };
  byId("resident-legend").replaceChildren(...parts.map(entry));

  const row = (tag, ...cells) => element("tr", {}, ...cells.map((content) => element(tag, {}, ...[content].flat())));
  const rows = mappers.map(([size, calls, location, label]) =>
    row("td", bytes(size), count(calls), [element("span", { className: "location" }, location && `${location} `), label]));
  byId("mappers").replaceChildren(...(rows.length ? [row("th", "Bytes", "Calls", mappersTitle), ...rows] : []));
}
