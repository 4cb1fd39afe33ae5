// The controls, and what each of them redraws.

const ENDINGS = { ended: "", replaced: ", until exec", running: ", still running" };

const sitesOf = (processes, isBase) =>
  processes.flatMap(({ sites }) =>
    sites.map(([stack, values, errors, sizes, lifetimes]) => {
      const [path, locations, trace] = data.stacks[stack];
      return { path, locations, trace, values, errors, sizes, lifetimes, isBase };
    }));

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
  const alike = ({ pid, command }) => command === one.command && (!data.isOneRun || pid === one.pid);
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

const locationOf = (id) => element("span", { className: "location" }, data.locations[id] && ` ${data.locations[id]}`);

// The user's own calls. The whole stack is in the tooltip.
function stackCell({ trace, path, locations }) {
  const calls = data.traces[trace].flatMap(([name, location], at) =>
    [at ? " ← " : "", element(at ? "span" : "b", {}, data.labels[name]), locationOf(location)]);
  const whole = data.paths[path].map((name, at) => `${data.labels[name]} ${data.locations[locations[at]]}`);
  return element("td", { title: whole.reverse().join("\n") }, ...calls);
}

function drawTable(focus, scope) {
  const { metric } = view;
  // Lines move between builds.
  const keyOf = ({ trace }) => (data.base && !data.isOneRun ? data.traces[trace].map(([name]) => name).join() : trace);
  const size = ({ sum }) => (data.isOneRun ? sum.change : Math.abs(sum.change));
  const ranked = sumsBy(keyOf, focus.sites, metric).filter((row) => size(row) > 0).sort((a, b) => size(b) - size(a));
  const clear = ranked.filter(({ sum }) => sum.isClear);
  const cells = (tag, texts) => texts.map((text) => element(tag, {}, text));
  const rows = clear.slice(0, data.rows).map(({ group, sum }) => {
    const figures = data.base
      ? [metric.show(sum.base), metric.show(sum.now), `${sum.changeText(metric)} (${sum.percentText()})`]
      : [metric.show(sum.now), sum.marginText(), percent(sum.now, focus.sum.now)];
    const weight = (site) => (site.isBase ? -1 : site.values[metric.index]);
    const heaviest = group.reduce((most, site) => (weight(site) > weight(most) ? site : most));
    return element("tr", {}, ...cells("td", figures), stackCell(heaviest));
  });
  const heads = data.base ? ["Base", "Now", "Change"] : [metric.title, "", "Share"];
  const title = data.isOneRun ? "Largest growth" : data.base ? "Largest changes" : "Top stacks";
  const unclear = ranked.length - clear.length;
  byId("top-title").textContent = title + scope;
  byId("top").replaceChildren(element("tr", {}, ...cells("th", [...heads, "Your calls, innermost first"])), ...rows);
  byId("left-out").textContent = unclear ? `Left out, since their margin exceeds 100%: ${count(unclear)} of ${count(ranked.length)} stacks.` : "";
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
  drawGrowth(view.metric);
  drawResident(chosen.now);
  drawCharts(chosen, focus, scope);
}

function listProcesses() {
  const { processes } = data.profile;
  const described = processes.map((process, index) => {
    const allocated = sumOf(sitesOf([process], false), METRICS[0]).now;
    const ending = process.killedBy ? `, killed by ${process.killedBy}` : ENDINGS[process.ending];
    const who = data.base && !data.isOneRun ? process.command : `${process.pid}: ${process.command} (${bytes(allocated)} allocated${ending})`;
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
