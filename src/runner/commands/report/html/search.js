// Searching names, files and lines. Plain text, since names are full of what a regular expression would take as syntax.

const lowered = (texts) => texts.map((text) => text.toLowerCase());
const NAMES = lowered(data.names);
const LOCATIONS = lowered(data.locations);
const FILES = lowered(data.files);

class Search {
  constructor(text) {
    const wanted = (this.wanted = text.trim().toLowerCase());
    // `app.py:3` is not line 30, nor a line of `webapp.py`.
    const isLine = /\.\w+:\d+$/.test(wanted);
    const isAt = (location, id) => {
      if (!isLine) return location.includes(wanted) || FILES[id].includes(wanted);
      const whole = `/${FILES[id]}${location.slice(location.lastIndexOf(":"))}`;
      return whole.endsWith(wanted.startsWith("/") ? wanted : `/${wanted}`);
    };
    this.names = NAMES.map((name) => Boolean(wanted) && name.includes(wanted));
    this.locations = LOCATIONS.map((location, id) => Boolean(wanted) && isAt(location, id));
  }

  // The sites whose stacks have a match; all of them if nothing is wanted.
  filter(sites) {
    if (!this.wanted) return sites;
    const { names, locations } = this;
    return sites.filter((site) => data.paths[site.path].some((name, at) => names[name] || locations[site.locations[at]]));
  }

  matches(branch) {
    return Boolean(branch.parent && this.wanted) && (this.names[branch.name] || branch.locations.some((id) => this.locations[id]));
  }

  // The names from the root to the innermost match of a site's stack.
  pathTo(site, inverted) {
    const path = data.paths[site.path];
    const at = path.findLastIndex((name, at) => this.names[name] || this.locations[site.locations[at]]);
    return inverted ? path.slice(Math.max(at, 0)).reverse() : path.slice(0, at + 1);
  }
}
