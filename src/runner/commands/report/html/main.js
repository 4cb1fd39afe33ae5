// The controls, and what each of them redraws.

const TABLE_ROWS = 20;
const ENDINGS = { ended: "", replaced: ", until exec", running: ", still running" };

const sitesOf = (processes, isBase) =>
  processes.flatMap(({ sites }) =>
    sites.map(([path, values, errors, sizes, lifetimes]) => ({ path, values, errors, sizes, lifetimes, isBase })));

const view = {
  metric: METRICS.find(({ key }) => key === data.metric),
  inverted: false,
  // The names from the root to the frame that fills the width.
  zoom: [],
};

// Process IDs differ between runs, so a process is set against the base's with the same command.
function chosenProcesses() {
  const one = data.profile.processes[byId("process").value];
  const earlier = data.base?.processes ?? [];
  if (!one) return { now: data.profile.processes, base: earlier };
  if (!data.base) return { now: [one], base: [] };
  const alike = ({ command }) => command === one.command;
  return { now: data.profile.processes.filter(alike), base: earlier.filter(alike) };
}

function drawMetrics(sites, processes) {
  const card = (metric) => {
    const sum = sumOf(sites, metric);
    const isSummed = metric.key === "peak" && processes.length > 1;
    const button = element(
      "button",
      { ariaPressed: String(metric === view.metric), onclick: () => update({ metric }) },
      element("span", { className: "quiet" }, isSummed ? "Live at the peaks, summed" : metric.title),
      element("strong", {}, metric.show(sum.now)),
      element("span", { className: "quiet" }, sum.marginText()),
    );
    if (data.base) button.append(element("span", { className: "quiet change" }, sum.changeText(metric)));
    return button;
  };
  byId("metrics").replaceChildren(...METRICS.map(card));
}

// Plain text, since names are full of what a regular expression would take as syntax.
function search(root) {
  const wanted = byId("search").value.trim().toLowerCase();
  const matches = new Set();
  if (wanted) data.names.forEach((name, id) => name.toLowerCase().includes(wanted) && matches.add(id));
  const through = root.sites.filter(({ path }) => data.paths[path].some((name) => matches.has(name)));
  const { now } = sumOf(through, view.metric);
  byId("matched").textContent = wanted ? `${view.metric.show(now)}, ${percent(now, root.sum.now)} of all` : "";
  byId("flame").classList.toggle("searching", Boolean(wanted));
  return matches;
}

function drawTable(focus, scope) {
  const { metric } = view;
  const size = ({ sum }) => Math.abs(sum.change);
  const ranked = sumsByPath(focus.sites, metric).filter(size).sort((a, b) => size(b) - size(a));
  const row = (tag, cells) => element("tr", {}, ...cells.map((text) => element(tag, {}, text)));
  const rows = ranked.slice(0, TABLE_ROWS).map(({ path, sum }) => {
    const names = data.paths[path].map((name) => data.labels[name]).reverse();
    const figures = data.base
      ? [metric.show(sum.base), metric.show(sum.now), sum.changeText(metric)]
      : [metric.show(sum.now), sum.marginText(), percent(sum.now, focus.sum.now)];
    const line = row("td", [...figures, names.join(" ← ")]);
    line.title = names.join("\n");
    return line;
  });
  const heads = data.base ? ["Base", "Now", "Change"] : [metric.title, "", "Share"];
  byId("top-title").textContent = `${data.base ? "Largest changes" : "Top stacks"}${scope}`;
  byId("top").replaceChildren(row("th", [...heads, "Stack, innermost first"]), ...rows);
}

function drawCharts({ now, base }, focus, scope) {
  const grey = data.base ? "; the base is grey" : "";
  const unit = data.profile.isSampled ? "Usable bytes" : "Requested bytes";
  const what = now.length === 1 ? `${unit}; the peak was ${bytes(now[0].peakBytes)}` : `${unit}, added over processes`;
  byId("timeline-caption").textContent = what + grey;
  byId("sizes-caption").textContent = `Blocks by requested size${scope}${grey}`;
  byId("lifetimes-caption").textContent = `Freed blocks by age${scope}${grey}`;
  drawTimeline(addedTimelines(now), addedTimelines(base));
  drawHistogram("sizes", 1, focus.sites, bytes);
  drawHistogram("lifetimes", 2, focus.sites, duration);
}

function update(changes) {
  Object.assign(view, changes);
  const chosen = chosenProcesses();
  const root = new Branch(view, null, null, [...sitesOf(chosen.now, false), ...sitesOf(chosen.base, true)]);
  const focus = root.follow(view.zoom);
  const scope = focus.parent ? ` through ${focus.label}` : "";
  byId("tip").hidden = true;
  byId("reset").disabled = !focus.parent;
  drawMetrics(root.sites, chosen.now);
  drawFlame(focus, search(root), (branch) => update({ zoom: branch.ancestry.slice(1).map(({ name }) => name) }));
  drawTable(focus, scope);
  drawCharts(chosen, focus, scope);
}

function listProcesses() {
  const { processes } = data.profile;
  const described = processes.map((process, index) => {
    const allocated = sumOf(sitesOf([process], false), METRICS[0]).now;
    const who = data.base ? process.command : `${process.pid}: ${process.command} (${bytes(allocated)} allocated${ENDINGS[process.ending]})`;
    return { allocated, option: new Option(who, index) };
  });
  described.sort((a, b) => b.allocated - a.allocated);
  if (processes.length !== 1) byId("process").append(new Option(`All ${count(processes.length)} processes`, "all"));
  for (const [{ option }] of groupBy(described, ({ option }) => option.text).values()) {
    if (processes.length === 1) option.value = "all";
    byId("process").append(option);
  }
}

function start() {
  byId("command").textContent = data.profile.command;
  byId("conditions").textContent = data.profile.conditions;
  byId("notes").append(...data.notes.map((note) => element("li", {}, `Note: ${note}`)));
  byId("legend").textContent = data.base
    ? "Red grew, blue shrank, grey shows no clear change. A stack is as wide as its larger figure. Click a frame to zoom."
    : "Click a frame to zoom; the histograms and the table follow.";
  if (data.base) {
    Object.assign(byId("base"), { hidden: false, textContent: `Base: ${data.base.command} · ${data.base.conditions}` });
  }
  listProcesses();
  byId("process").onchange = byId("search").oninput = () => update();
  byId("inverted").onchange = ({ target }) => update({ inverted: target.checked, zoom: [] });
  byId("reset").onclick = () => update({ zoom: [] });
  addEventListener("keydown", ({ key }) => key === "Escape" && update({ zoom: [] }));
  addEventListener("resize", () => update());
  update();
}

start();
