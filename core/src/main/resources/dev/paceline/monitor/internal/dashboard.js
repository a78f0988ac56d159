// Polls the chief's report and shows it. Strings only ever become text nodes, never markup.

import { clock, draw } from "./chart.js";

const POLL_MILLIS = 1000;
const TIMEOUT_MILLIS = 5000;
const PHASES = {
  input: "Reading input",
  weights: "Fetching weights",
  compute: "Computing",
  exchange: "Exchanging gradients",
  update: "Optimizer",
  other: "Waiting and other",
};
const UNMARKED = new Set(["checkpoint", "interrupted", "regrouped"]);

const byId = (id) => document.getElementById(id);
const whole = (value) => Math.round(value).toLocaleString("en");
const precise = (value) => Number(value).toPrecision(4);
const millis = (value) => `${value < 100 ? value.toFixed(2) : whole(value)} ms`;

/** The report on show. It stays when the chief goes, which is when it matters most. */
let shown;

function element(name, className, ...children) {
  const node = document.createElement(name);
  node.className = className;
  node.append(...children);
  return node;
}

/** Leaves alone what has not changed, so that a reader can select and copy it. */
function fill(id, children) {
  const fresh = byId(id).cloneNode(false);
  fresh.append(...children);
  if (!fresh.isEqualNode(byId(id))) {
    byId(id).replaceChildren(...fresh.childNodes);
  }
}

function showFigures({ strategy, reporter, started, time, progress, tasks }) {
  const failures = tasks.reduce((sum, task) => sum + task.failures, 0);
  const metrics = Object.entries(progress.validation).map(([name, value]) => `${name} ${precise(value)}`);
  fill("job", [`${strategy} · ${clock((time - started) / 1000)} · seen by ${reporter}`]);
  fill("step", [whole(progress.step)]);
  fill("planned", [progress.plannedSteps ? `of ${whole(progress.plannedSteps)}` : ""]);
  byId("progress").hidden = !progress.plannedSteps;
  byId("progress").value = progress.step / (progress.plannedSteps || 1);
  fill("loss", [progress.loss === null ? "–" : precise(progress.loss)]);
  fill("validation", [metrics.length ? `validation: ${metrics.join(", ")}` : "mean of the last seconds"]);
  fill("speed", [whole(progress.examplesPerSecond)]);
  fill("up", [`${tasks.filter((task) => task.health === "up").length} of ${tasks.length}`]);
  fill("failures", [`${whole(failures)} ${failures === 1 ? "failure" : "failures"} so far`]);
}

function showCharts({ started, time, curve, events }) {
  const since = (moment) => (moment - started) / 1000;
  const series = (field) =>
    curve
      .filter((point) => point[field] !== null)
      .map((point) => ({ seconds: since(point.time), value: point[field] }));
  const markers = events
    .filter((event) => !UNMARKED.has(event.kind))
    .map((event) => ({ ...event, seconds: since(event.time) }));
  draw(byId("loss-chart"), series("loss"), markers, since(time));
  draw(byId("speed-chart"), series("examplesPerSecond"), markers, since(time));
}

function showPhases(stepMillis) {
  const phases = Object.entries(stepMillis);
  const total = phases.reduce((sum, [, value]) => sum + value, 0);
  fill("step-time", [total ? millis(total) : ""]);
  fill(
    "phases",
    phases.map(([phase, value]) => {
      const bar = element("div", phase);
      bar.style.flex = (100 * value) / total;
      return bar;
    }),
  );
  fill(
    "legend",
    phases.map(([phase, value]) =>
      element("li", phase, PHASES[phase], element("small", "", `${millis(value)} · ${whole((100 * value) / total)}%`)),
    ),
  );
}

function taskRow(task) {
  return element(
    "tr",
    "",
    element("td", "", task.name),
    element("td", "", element("span", `badge ${task.health}`, task.health)),
    element("td", "address", task.address),
    element("td", "number", task.steps ? whole(task.steps) : "–"),
    element("td", "number", whole(task.failures)),
  );
}

function eventRow(event, started) {
  const when = element("small", "", `${clock((event.time - started) / 1000)} · step ${whole(event.step)}`);
  when.title = new Date(event.time).toLocaleString();
  return element("li", "", element("span", `badge ${event.kind}`, event.kind), element("p", "", event.text), when);
}

function show(report) {
  shown = report;
  document.querySelector("main").hidden = false;
  showFigures(report);
  showCharts(report);
  showPhases(report.progress.stepMillis);
  fill("tasks", report.tasks.map(taskRow));
  fill("events", report.events.map((event) => eventRow(event, report.started)).reverse());
}

function showLink(problem) {
  byId("link").className = `badge ${problem ? "stale" : "live"}`;
  fill("link", [problem ? "not connected" : "live"]);
  byId("notice").hidden = !problem;
  fill("notice", [problem]);
}

/** Returns what went wrong, or an empty string. */
async function refresh() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  let report;
  try {
    const reply = await fetch("report", {
      headers: { Authorization: `Bearer ${encodeURIComponent(token)}` },
      signal: AbortSignal.timeout(TIMEOUT_MILLIS),
    });
    if (reply.status === 401) {
      return "This link lacks the right token. “paceline status” prints the whole link.";
    }
    report = await reply.json();
  } catch {
    const last = shown ? ` This is its report of ${new Date(shown.time).toLocaleTimeString()}.` : "";
    return `The chief does not answer: the job has ended, or a new chief is on its way.${last}`;
  }
  show(report);
  return "";
}

async function poll() {
  try {
    showLink(await refresh());
  } finally {
    setTimeout(poll, POLL_MILLIS);
  }
}

addEventListener("resize", () => shown && showCharts(shown));
poll();
