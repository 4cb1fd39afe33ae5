// The view lives in the address, so that reload, Back and a link that is sent on all show the same.

const USUAL_VIEW = { process: "all", metric: data.metric, zoom: "", search: "", inverted: "" };

function viewInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const { process, metric, zoom, search, inverted } = { ...USUAL_VIEW, ...Object.fromEntries(given) };
  const named = (key) => METRICS.find((it) => it.key === key);
  return {
    process: /^\d+$/.test(process) && data.profile.processes[process] ? process : "all",
    metric: named(metric) ?? named(data.metric),
    // The names from the root to the frame that fills the width.
    zoom: zoom ? zoom.split(".").map(Number) : [],
    search,
    inverted: Boolean(inverted),
  };
}

function putInAddress({ process, metric, zoom, search, inverted }, replaces) {
  const texts = { process, metric: metric.key, zoom: zoom.join("."), search, inverted: inverted ? "1" : "" };
  const hash = `#${new URLSearchParams(Object.entries(texts).filter(([key, text]) => text !== USUAL_VIEW[key]))}`;
  if (hash === (location.hash || "#")) return;
  try {
    history[replaces ? "replaceState" : "pushState"](null, "", hash);
  } catch {
    // A sandboxed frame has no history, and Safari limits how often it changes.
  }
}
