// The table. Its rows and their labels are those of the text report, and only their sums are made here.

function rowCell(id, show) {
  const [location, label] = data.rows[id];
  const place = element("span", { className: "location" }, location && `${location} `);
  return element("td", {}, element("button", { className: "row", title: "Show its frames", onclick: show }, place, label));
}

// `show` takes a row's own text, and its heaviest site.
function drawTable(sites, whole, metric, scope, show) {
  const size = ({ sum }) => Math.round(data.isOneRun ? sum.change : Math.abs(sum.change));
  const ranked = sumsBy(({ row }) => row, sites, metric).filter((row) => size(row) > 0);
  ranked.sort((a, b) => size(b) - size(a) || a.key - b.key);
  const clear = ranked.filter(({ sum }) => sum.isClear);
  const cells = (tag, texts) => texts.map((text) => element(tag, {}, text));
  const rows = clear.slice(0, data.top).map(({ key, group, sum }) => {
    const figures = data.base
      ? [metric.show(sum.base), metric.show(sum.now), `${sum.changeText(metric)} (${sum.percentText()})`]
      : [metric.show(sum.now), sum.marginText(), percent(sum.now, whole.now)];
    const weight = (site) => site.values[metric.index];
    const heaviest = group.reduce((most, site) => (weight(site) > weight(most) ? site : most));
    const [location, , name] = data.rows[key];
    return element("tr", {}, ...cells("td", figures), rowCell(key, () => show(/:\d+$/.test(location) ? location : name, heaviest)));
  });
  const heads = data.base ? ["Base", "Now", "Change"] : [metric.title, "", "Share"];
  const title = data.isOneRun ? "Largest growth" : data.base ? "Largest changes" : "Top sites";
  const unclear = ranked.length - clear.length;
  const remark = unclear ? `Left out, since their margin exceeds 100%: ${count(unclear)} of ${count(ranked.length)} rows.` : "";
  byId("top-title").textContent = title + scope;
  byId("top").replaceChildren(...(rows.length ? [element("tr", {}, ...cells("th", [...heads, "Your line, and its callers"])), ...rows] : []));
  byId("left-out").textContent = ranked.length ? remark : "No rows.";
}
