// Shows /status, again and again. Users' text enters the page only as text nodes.
"use strict";

const REFRESH_MS = 2000;
const MOST_ACTIONS = 20;
const HEADLINES = {
  better: "Better than the control",
  worse: "Worse than the control",
  unclear: "No clear difference yet",
};

const byId = (id) => document.getElementById(id);
const whole = (count) => count.toLocaleString("en");
const short = (x) => x.toLocaleString("en", { maximumSignificantDigits: 3 });
const signed = (x) => (x > 0 ? "+" : "") + short(x);
const percent = (share) => `${short(100 * share)}%`;

function element(name, className, ...children) {
  const made = Object.assign(document.createElement(name), { className });
  made.append(...children);
  return made;
}

function row(...cells) {
  return element("tr", "", ...cells.map((cell) => element("td", "", ...[cell].flat())));
}

function shape(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

function estimate({ value, low, high }) {
  return low === null ? "not known yet" : `${signed(value)} (${signed(low)} to ${signed(high)})`;
}

function showGain(status) {
  const { verdict, model, control, version } = status;
  const compared = status.holdout > 0;
  byId("verdict").textContent = compared ? HEADLINES[verdict] : "Serving with no control";
  byId("verdict").className = compared ? verdict : "";
  const earns = (side) =>
    side.decisions
      ? `earned ${short(side.mean)} a decision over ${whole(side.decisions)}`
      : "has no settled decision";
  byId("gain").textContent =
    `Version ${version} ${earns(model)}.` +
    (compared
      ? ` The control (${status.control_name}), with ${percent(status.holdout)} of the traffic, ` +
        `${earns(control)}. The gain is ${estimate(status.gain)}.`
      : "");
  byId("notes").replaceChildren(...status.notes.map((note) => element("p", "note", note)));
  byId("caption").textContent =
    `The band is ${status.exact ? "an exact" : "an asymptotic"} ${percent(status.level)} ` +
    "confidence sequence. It holds however often you look.";
}

function drawChart(history) {
  const chart = byId("chart");
  const points = history.filter((point) => point.low !== null);
  if (points.length < 2) {
    chart.replaceChildren(shape("text", { x: 0, y: 20 }, "Too few rewards have settled."));
    return;
  }
  const [left, right, top, bottom] = [58, chart.clientWidth - 4, 8, 232];
  // The first bands are so wide that they would flatten the rest, so they run off the chart.
  const later = points.slice(Math.floor(points.length / 8));
  const low = Math.min(0, ...later.map((point) => point.low));
  const high = Math.max(0, ...later.map((point) => point.high));
  const [first, last] = [points[0], points.at(-1)];
  const axis = last.time > first.time ? "time" : "decisions";
  const x = (point) =>
    left + ((right - left) * (point[axis] - first[axis])) / (last[axis] - first[axis]);
  const y = (gain) => {
    const share = (gain - low) / (high - low);
    return bottom - (bottom - top) * Math.min(Math.max(share, 0), 1);
  };
  const path = (part) => points.map((point) => `${x(point)},${y(point[part])}`);

  const rough = (high - low) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const grid = [];
  for (let tick = Math.ceil(low / step) + 0; tick * step <= high; tick++) {
    const level = y(tick * step);
    grid.push(
      shape("line", { class: tick ? "grid" : "zero", x1: left, x2: right, y1: level, y2: level }),
      shape("text", { x: left - 6, y: level + 4, "text-anchor": "end" }, signed(tick * step)),
    );
  }
  const when = (point) => new Date(1000 * point.time).toLocaleString();
  chart.replaceChildren(
    ...grid,
    shape("polygon", { class: "band", points: [...path("high"), ...path("low").reverse()].join(" ") }),
    shape("polyline", { class: "value", points: path("value").join(" ") }),
    shape("text", { x: left, y: bottom + 20 }, when(first)),
    shape("text", { x: right, y: bottom + 20, "text-anchor": "end" }, when(last)),
  );
}

function showTraffic(traffic) {
  const sum = (entries, side) => entries.reduce((total, entry) => total + entry[side], 0);
  const total = sum(traffic, "model") + sum(traffic, "control");
  const [shown, rest] = [traffic.slice(0, MOST_ACTIONS), traffic.slice(MOST_ACTIONS)];
  if (rest.length) {
    shown.push({ action: "(the rest)", model: sum(rest, "model"), control: sum(rest, "control") });
  }
  const bar = (count) => {
    const made = element("span", "bar");
    made.style.width = `${(70 * count) / total}%`;
    return made;
  };
  byId("traffic").replaceChildren(
    ...shown.map(({ action, model, control }) =>
      row(action, whole(model), whole(control), [
        bar(model),
        bar(control),
        percent((model + control) / total),
      ]),
    ),
  );
}

function showEarlier(earlier) {
  byId("past").hidden = !earlier.length;
  byId("earlier").replaceChildren(
    ...earlier.map(({ version, control_name, model, control, gain }) =>
      row(version, control_name ?? "none", whole(model.decisions + control.decisions), estimate(gain)),
    ),
  );
}

async function refresh() {
  try {
    // An address that holds a password cannot be fetched, and the origin holds none.
    const response = await fetch(new URL("status", location.origin + location.pathname));
    const status = await response.json();
    if (!response.ok) throw new Error(status.error);
    showGain(status);
    drawChart(status.history);
    showTraffic(status.traffic);
    showEarlier(status.earlier);
    for (const name of ["decisions", "awaited", "rewarded", "defaulted", "late", "repeated"]) {
      byId(name).textContent = whole(status[name]);
    }
    const now = new Date().toLocaleTimeString();
    byId("updated").textContent = `Serving version ${status.serving}. Updated at ${now}.`;
    byId("fault").hidden = true;
  } catch (error) {
    byId("fault").textContent = `These figures are not up to date: ${error.message}`;
    byId("fault").hidden = false;
  }
  setTimeout(refresh, REFRESH_MS);
}

refresh();
