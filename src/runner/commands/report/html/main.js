// The controls, and what each of them redraws.

const ENDINGS = { ended: "", replaced: ", until exec", running: ", still running" };

const sitesOf = ({ sites }, isBase) =>
  sites.map(([stack, values, errors, sizes, lifetimes]) => {
    const [path, locations, row] = data.stacks[stack];
    return { path, locations, row, values, errors, sizes, lifetimes, isBase };
  });

for (const process of data.profile.processes) process.sites = sitesOf(process, false);
for (const process of data.base?.processes ?? []) process.sites = sitesOf(process, true);

// The view that is drawn, and what was worked out for it.
let view = null;
let chosen, root, focus;

// Process IDs differ between runs, so a process is set against the base's with the same command.
function chosenProcesses() {
  const one = data.profile.processes[view.process];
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
      { ariaPressed: String(metric === view.metric), onclick: () => choose({ metric }) },
      element("span", { className: "quiet" }, isSummed ? "Live at each process's peak, summed" : metric.title),
      element("strong", {}, metric.show(sum.now)),
      element("span", { className: "quiet" }, sum.marginText()),
    );
    if (data.base) button.append(element("span", { className: "quiet change" }, sum.changeText(metric)));
    return button;
  };
  const hadFocus = byId("metrics").contains(document.activeElement);
  byId("metrics").replaceChildren(...METRICS.map(card));
  if (hadFocus) byId("metrics").children[view.metric.index].focus();
}

// The page shows three peaks, and this says which is which.
function drawPeaks(processes) {
  const highest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
  const resident = highest(processes.flatMap(({ resident }) => resident?.readings ?? []).map(([, parts]) => parts.reduce((a, b) => a + b)));
  const whose = processes.length > 1 ? "The largest process's" : "The";
  const rounding = data.profile.isSampled ? ", with the allocator's rounding," : "";
  const [pss, title] = (view.process === "all" && processes.length > 1 && data.profile.pss) || [];
  byId("peaks").textContent = [
    `“Live at the peak” is what the sites asked for. ${whose} heap${rounding} peaked at ${bytes(highest(processes.map((it) => it.peakBytes)))}.`,
    resident ? `Resident memory, which has everything else too, peaked at ${bytes(resident)}.` : "",
    pss ? `All processes: ${bytes(pss)} ${title}.` : "",
  ].join(" ");
}

function drawSearch() {
  const { metric } = view;
  const search = new Search(view.search);
  const found = search.filter(root.sites).filter(({ values }) => values[metric.index]);
  const { now } = sumOf(found, metric);
  const result = found.length ? `${metric.show(now)}, ${percent(now, root.sum.now)} of all` : "Nothing matches";
  byId("matched").textContent = search.wanted ? result : "";
  markFrames(search);
  const scope = (focus.parent ? ` through ${focus.label}` : "") + (search.wanted ? ` that match “${view.search.trim()}”` : "");
  drawTable(focus === root ? found : search.filter(focus.sites), focus.sum, metric, scope, showFrames);
}

// Marks a row's frames, and zooms only if they are all too narrow to see.
function showFrames(text, heaviest) {
  choose({ search: text });
  if (!focusWidestMatch()) {
    choose({ zoom: new Search(text).pathTo(heaviest, view.inverted) }, true);
    focusWidestMatch();
  }
}

function drawCharts({ now, base }, focus, scope) {
  const grey = data.base ? "; the base is grey" : "";
  const unit = data.profile.isSampled ? "Usable bytes" : "Requested bytes";
  const what = now.length === 1 ? `${unit}; the heap's peak was ${bytes(now[0].peakBytes)}` : `${unit}, added over processes`;
  byId("timeline-caption").textContent = what + grey;
  byId("sizes-caption").textContent = `Blocks by requested size${scope}${grey}`;
  byId("lifetimes-caption").textContent = `Freed blocks by age${scope}${grey}`;
  drawTimeline(addedTimelines(now), addedTimelines(base));
  drawHistogram("sizes", 1, focus.sites, bytes);
  drawHistogram("lifetimes", 2, focus.sites, duration);
}

// Redraws only what depends on a change, so that typing stays quick in a large profile.
function show(next, isResized) {
  const differs = (...keys) => !view || keys.some((key) => String(view[key].key ?? view[key]) !== String(next[key].key ?? next[key]));
  const [hasNewRoot, hasNewZoom] = [differs("process", "metric", "inverted"), differs("zoom")];
  view = next;
  if (hasNewRoot) {
    chosen = chosenProcesses();
    root = new Branch(view, null, null, [...chosen.now, ...chosen.base].flatMap(({ sites }) => sites));
    listProcesses();
    drawMetrics(root.sites, chosen.now);
    drawPeaks(chosen.now);
  }
  if (hasNewRoot || hasNewZoom || isResized) {
    focus = root.follow(view.zoom);
    byId("tip").hidden = true;
    byId("reset").disabled = !focus.parent;
    drawFlame(focus, (branch) => choose({ zoom: branch.ancestry.slice(1).map(({ name }) => name) }));
    drawGrowth(view.metric);
    drawResident(chosen.now);
    drawCharts(chosen, focus, focus.parent ? ` through ${focus.label}` : "");
  }
  // A browser may have put back what the controls held on an earlier visit.
  byId("process").value = view.process;
  byId("inverted").checked = view.inverted;
  if (byId("search").value !== view.search) byId("search").value = view.search;
  drawSearch();
}

function choose(changes, replaces) {
  const next = { ...view, ...changes };
  putInAddress(next, replaces);
  show(next);
}

// The largest first, with the amount in front, where a narrow window does not cut it off.
function listProcesses() {
  const { processes } = data.profile;
  const describe = (process, index) => {
    const amount = sumOf(process.sites, view.metric).now;
    const ending = process.killedBy ? `, killed by ${process.killedBy}` : ENDINGS[process.ending];
    const command = process.command.replace(/^\S*\//, "");
    const who = data.base && !data.isOneRun ? command : `${command} (pid ${process.pid}${ending})`;
    return { amount, who, index };
  };
  const options = [...groupBy(processes.map(describe), ({ who }) => who).values()].map((alike) => {
    const amount = alike.reduce((sum, it) => sum + it.amount, 0);
    return { amount, option: new Option(`${view.metric.show(amount)} · ${alike[0].who}`, processes.length === 1 ? "all" : alike[0].index) };
  });
  options.sort((a, b) => b.amount - a.amount);
  const all = processes.length === 1 ? [] : [new Option(`All ${count(processes.length)} processes`, "all")];
  byId("process").replaceChildren(...all, ...options.map(({ option }) => option));
}

function start() {
  byId("command").textContent = data.profile.command;
  byId("conditions").textContent = data.profile.conditions;
  byId("notes").append(...data.notes.map((note) => element("li", {}, `Note: ${note}`)));
  byId("legend").textContent = data.base
    ? "Red grew, blue shrank, grey shows no clear change. A stack is as wide as its larger figure. Click a frame to zoom, or use the arrow keys and Enter."
    : "Click a frame to zoom, or use the arrow keys and Enter; the histograms and the table follow.";
  if (data.base) {
    Object.assign(byId("base"), { hidden: false, textContent: `Base: ${data.base.command} · ${data.base.conditions}` });
  }
  byId("process").onchange = ({ target }) => choose({ process: target.value });
  // Back undoes a whole search, and not its last letter.
  byId("search").oninput = ({ target }) => choose({ search: target.value }, Boolean(view.search && target.value));
  byId("inverted").onchange = ({ target }) => choose({ inverted: target.checked, zoom: [] });
  byId("reset").onclick = () => choose({ zoom: [] });
  addEventListener("keydown", ({ key, target }) => key === "Escape" && target.id !== "search" && choose({ zoom: [] }));
  addEventListener("resize", () => show(view, true));
  for (const event of ["popstate", "pageshow"]) addEventListener(event, () => show(viewInAddress()));
  show(viewInAddress());
}

start();
