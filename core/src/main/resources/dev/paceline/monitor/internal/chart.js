// Draws one series over time into an <svg>, with a marker for each event.

const MARGIN = { left: 46, right: 10, top: 10, bottom: 22 };
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200];
const DAY = 86400;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** Seconds as m:ss, or h:mm:ss from an hour on. */
export function clock(seconds) {
  const whole = Math.floor(seconds);
  const two = (part) => String(Math.floor(part) % 60).padStart(2, "0");
  const lead = whole < 3600 ? Math.floor(whole / 60) : `${Math.floor(whole / 3600)}:${two(whole / 60)}`;
  return `${lead}:${two(whole)}`;
}

function shape(name, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  Object.entries(attributes).forEach(([key, value]) => node.setAttribute(key, value));
  node.append(...children);
  return node;
}

/** Round values that enclose zero and all the given ones. */
function valueTicks(values) {
  const low = Math.min(0, ...values);
  const high = Math.max(0, ...values) || (low === 0 ? 1 : 0);
  const rough = (high - low) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 2.5, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function timeTicks(from, to, most) {
  const rough = (to - from) / most;
  const step = TIME_STEPS.find((seconds) => seconds >= rough) ?? Math.ceil(rough / DAY) * DAY;
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
}

/** Points are {seconds, value} in order of time, and markers {seconds, kind, text}. */
export function draw(svg, points, markers, now) {
  const { width, height } = svg.getBoundingClientRect();
  if (points.length < 2) {
    svg.replaceChildren(shape("text", { x: "50%", y: "50%", "text-anchor": "middle" }, "No steps yet"));
    return;
  }
  const [left, right] = [MARGIN.left, width - MARGIN.right];
  const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
  const from = points[0].seconds;
  const levels = valueTicks(points.map((point) => point.value));
  const x = (seconds) => left + ((seconds - from) / (now - from)) * (right - left);
  const y = (value) => bottom - ((value - levels[0]) / (levels.at(-1) - levels[0])) * (bottom - top);
  const line = points.map((point) => `${x(point.seconds)},${y(point.value)}`).join(" ");

  svg.replaceChildren(
    ...levels.flatMap((level) => [
      shape("line", { class: "grid", x1: left, x2: right, y1: y(level), y2: y(level) }),
      shape("text", { x: left - 7, y: y(level) + 4, "text-anchor": "end" }, compact.format(level)),
    ]),
    ...timeTicks(from, now, width / 80)
      .filter((seconds) => x(seconds) < right - 12)
      .map((seconds) => shape("text", { x: x(seconds), y: height - 4, "text-anchor": "middle" }, clock(seconds))),
    shape("polygon", { class: "area", points: `${left},${y(0)} ${line} ${x(points.at(-1).seconds)},${y(0)}` }),
    shape("polyline", { class: "curve", points: line }),
    ...markers
      .filter((marker) => marker.seconds >= from)
      .map((marker) =>
        shape(
          "g",
          { class: `marker ${marker.kind}` },
          shape("title", {}, marker.text),
          shape("line", { x1: x(marker.seconds), x2: x(marker.seconds), y1: top, y2: bottom }),
          shape("circle", { cx: x(marker.seconds), cy: top, r: 4 }),
        ),
      ),
  );
}
