// The flame graph. It grows downwards, and only frames wide enough to see are worked out.

const ROW_PIXELS = 20;
const LEAST_PIXELS = 2.5;
const LABEL_PIXELS = 24;

// The sites whose stacks begin with the same names.
class Branch {
  constructor(view, parent, name, sites) {
    Object.assign(this, { view, parent, name, sites });
    this.depth = parent ? parent.depth + 1 : 0;
    this.sum = sumOf(sites, view.metric);
    // A stack that has vanished since the base keeps its room.
    this.weight = data.base ? weightWithBase(sites, view.metric) : this.sum.now;
  }

  get label() {
    return this.parent ? data.labels[this.name] : "all";
  }

  // From the root down to this branch.
  get ancestry() {
    const branches = [];
    for (let branch = this; branch; branch = branch.parent) branches.push(branch);
    return branches.reverse();
  }

  // Where its sites call from, at this depth.
  locationOf({ locations }) {
    return locations.at(this.view.inverted ? -this.depth : this.depth - 1);
  }

  get locations() {
    return (this.knownLocations ??= [...new Set(this.sites.map((site) => this.locationOf(site)))]);
  }

  children() {
    if (this.knownChildren) return this.knownChildren;
    const groups = groupBy(this.sites, ({ path }) => {
      const names = data.paths[path];
      return names[this.view.inverted ? names.length - 1 - this.depth : this.depth];
    });
    groups.delete(undefined);
    const children = [...groups].map(([name, sites]) => new Branch(this.view, this, name, sites));
    return (this.knownChildren = children.sort((a, b) => b.weight - a.weight || a.name - b.name));
  }

  // As far along these names as the stacks go.
  follow(names) {
    let branch = this;
    for (const name of names) {
      const child = branch.children().find((it) => it.name === name && it.weight > 0);
      if (!child) break;
      branch = child;
    }
    return branch;
  }
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const sumsBy = (keyOf, sites, metric) =>
  [...groupBy(sites, keyOf)].map(([key, group]) => ({ key, group, sum: sumOf(group, metric) }));

const weightWithBase = (sites, metric) =>
  sumsBy(({ path }) => path, sites, metric).reduce((weight, { sum }) => weight + Math.max(sum.now, sum.base), 0);

function colour({ label, sum, parent }) {
  if (data.base && sum.isClear) {
    const strength = Math.abs(sum.change) / Math.max(sum.now, sum.base);
    return `hsl(${sum.change > 0 ? 6 : 212} 85% ${88 - 20 * strength}%)`;
  }
  if (data.base || !parent) return "hsl(220 10% 85%)";
  let hash = 0;
  for (const letter of label) hash = (hash * 31 + letter.codePointAt(0)) % 9973;
  return `hsl(${14 + (hash % 36)} ${label.includes("+0x") ? 35 : 88}% ${70 + (hash % 9)}%)`;
}

// The lines from which a frame calls, heaviest first.
function linesOf(branch) {
  const { sites, depth, view } = branch;
  const locate = (site) => data.locations[branch.locationOf(site)];
  const lines = sumsBy(locate, sites.filter(({ isBase }) => !isBase), view.metric).filter(({ key, sum }) => key && sum.now);
  lines.sort((a, b) => b.sum.now - a.sum.now);
  const describe = ({ key, sum }) => (lines.length > 1 ? `${key} (${view.metric.show(sum.now)})` : key);
  return depth ? lines.slice(0, 5).map(describe) : [];
}

function describeBranch(branch) {
  const { sum, view } = branch;
  const label = [data.names[branch.name] ?? branch.label, ...linesOf(branch)].join("\n");
  const figure = `${view.metric.show(sum.now)} ${sum.marginText()}`.trim();
  if (data.base) return `${label}\n${view.metric.show(sum.base)} → ${figure}\n${sum.changeText(view.metric)}`;
  return `${label}\n${figure}, ${percent(sum.now, branch.ancestry[0].sum.now)} of all`;
}

// Each branch that is drawn, with its element and its left edge. Only one of them is a tab stop.
let drawn = new Map();

function makeCurrent(branch) {
  for (const frame of byId("flame").querySelectorAll('[tabindex="0"]')) frame.tabIndex = -1;
  const { frame } = drawn.get(branch);
  frame.tabIndex = 0;
  return frame;
}

function neighbourOf(branch, key) {
  if (key === "ArrowUp") return branch.parent;
  if (key === "ArrowDown") return branch.children().find((child) => drawn.has(child));
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const row = [...drawn.keys()].filter(({ depth }) => depth === branch.depth);
  row.sort((a, b) => drawn.get(a).left - drawn.get(b).left);
  return row[row.indexOf(branch) + step];
}

function press(event, branch, zoomTo) {
  const zooms = event.key === "Enter" || event.key === " ";
  if (event.altKey || event.metaKey || !(zooms || event.key.startsWith("Arrow"))) return;
  event.preventDefault();
  const neighbour = zooms ? zoomTo(branch) : neighbourOf(branch, event.key);
  if (neighbour) makeCurrent(neighbour).focus();
}

function markFrames(search) {
  byId("flame").classList.toggle("searching", Boolean(search.wanted));
  for (const [branch, { frame }] of drawn) frame.classList.toggle("match", search.matches(branch));
}

function focusWidestMatch() {
  const marked = [...drawn].filter(([, { frame }]) => frame.classList.contains("match")).map(([branch]) => branch);
  const [widest] = marked.sort((a, b) => b.weight - a.weight);
  if (widest) makeCurrent(widest).focus();
  return Boolean(widest);
}

function drawFlame(focus, zoomTo) {
  const flame = byId("flame");
  const hadFocus = flame.contains(document.activeElement);
  drawn = new Map();
  const pixels = flame.clientWidth;
  const frames = document.createDocumentFragment();
  let rows = 0;
  const place = (branch, left, width) => {
    const hasRoom = width * pixels >= LABEL_PIXELS;
    const frame = element("div", { className: "frame", role: "button", ariaLabel: branch.label, tabIndex: -1 }, hasRoom ? branch.label : "");
    frame.classList.toggle("above", branch.depth < focus.depth);
    frame.style.cssText = `left: ${100 * left}%; width: ${100 * width}%; top: ${branch.depth * ROW_PIXELS}px; background: ${colour(branch)}`;
    drawn.set(branch, { frame, left });
    frame.onclick = () => zoomTo(branch);
    frame.onkeydown = (event) => press(event, branch, zoomTo);
    frame.onfocus = () => (byId("details").textContent = describeBranch(branch).replaceAll("\n", " · "));
    explain(frame, () => describeBranch(branch));
    frames.append(frame);
    rows = Math.max(rows, branch.depth + 1);
  };
  for (const branch of focus.ancestry.slice(0, -1)) place(branch, 0, 1);
  const pending = focus.weight ? [[focus, 0]] : [];
  while (pending.length) {
    let [branch, left] = pending.pop();
    place(branch, left, branch.weight / focus.weight);
    for (const child of branch.children()) {
      if ((child.weight / focus.weight) * pixels >= LEAST_PIXELS) pending.push([child, left]);
      left += child.weight / focus.weight;
    }
  }
  flame.replaceChildren(rows ? frames : element("p", { className: "quiet" }, "Nothing to show for this metric."));
  flame.style.height = rows ? `${rows * ROW_PIXELS}px` : "";
  byId("details").textContent = "";
  const current = drawn.has(focus) && makeCurrent(focus);
  if (current && hadFocus) current.focus();
}
