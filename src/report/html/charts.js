// Two kinds of chart. A series has a `model`, `points` and perhaps a `line`; a point has `x`, `y`, any `low` and
// `high`, and a `title`.

const WIDTH = 360;

// Round ticks, and the share of the axis at which a value lies.
function scale(values, { log, include = [] }) {
  const all = [...values, ...include].filter((value) => value != null && (!log || value > 0)).map(log ? Math.log10 : Number);
  let [low, high] = [Math.min(...all), Math.max(...all)];
  const margin = (high - low) * (include.length ? 0.02 : 0.12) || Math.abs(high) * (log ? 0.02 : 0.1) || 0.5;
  [low, high] = [low - margin, high + margin];
  const place = (value) => ((log ? Math.log10(value) : value) - low) / (high - low);
  if (log && high - low > 1) {
    const powers = Array.from({ length: Math.ceil(high - low) + 1 }, (_, index) => Math.floor(low) + index);
    const multiples = high - low < 2.5 ? [1, 3] : [1];
    const ticks = powers.filter((power) => high - low < 6 || power % 2 === 0).flatMap((power) => multiples.map((times) => times * 10 ** power));
    return { place, ticks: ticks.filter((tick) => place(tick) >= 0 && place(tick) <= 1) };
  }
  const [from, to] = log ? [10 ** low, 10 ** high] : [low, high];
  const unit = 10 ** Math.floor(Math.log10((to - from) / 5));
  const step = [1, 2, 5, 10].map((times) => times * unit).find((size) => (to - from) / size <= 5.5);
  const first = Math.ceil(from / step);
  const even = Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => +((first + index) * step).toPrecision(10));
  // Even steps crowd together on a log scale.
  return { place, ticks: even.reduce((kept, tick) => (kept.length && place(tick) - place(kept.at(-1)) < 0.16 ? kept : [...kept, tick]), []) };
}

function chartCard(title, note, height, marks) {
  const picture = svg('svg', { viewBox: `0 0 ${WIDTH} ${height}`, role: 'img', 'aria-label': title }, marks);
  return el('figure.card', el('figcaption', el('h3', title), el('small', note)), picture);
}

const segment = (x1, y1, x2, y2, attributes) => svg('line', { x1, y1, x2, y2, ...attributes });
const label = (x, y, anchor, text, more) => svg('text', { x, y, 'text-anchor': anchor, ...more }, text);
const whisker = (model) => ({ stroke: colour(model), 'stroke-width': 2, opacity: 0.4, 'stroke-linecap': 'round' });

function marker(cx, cy, model, { title, hollow }, r = 4) {
  const paint = { fill: hollow ? 'var(--card)' : colour(model), stroke: colour(model), 'stroke-width': 1.5 };
  return svg('circle', { cx, cy, r, ...paint }, svg('title', {}, `${model}\n${title}`));
}

// `x` and `y` describe the axes: a `name`, and any `log`, `format` and values to `include`. Guides are dashed lines.
function xyChart({ title, note, series, x, y, guides = [] }) {
  const points = series.flatMap((one) => one.points);
  if (!points.length) return null;
  const [left, right, top, bottom, height] = [62, WIDTH - 16, 8, 196, 232];
  const across = scale(points.map((point) => point.x), x);
  const up = scale(points.flatMap((point) => [point.y, point.low, point.high]), y);
  const [px, py] = [(value) => left + across.place(value) * (right - left), (value) => bottom - up.place(value) * (bottom - top)];
  const path = (along) => along.map((point) => `${px(point.x)},${py(point.y)}`).join(' ');
  return chartCard(title, note, height, [
    up.ticks.map((tick) => [segment(left, py(tick), right, py(tick), { class: 'rule' }), label(left - 5, py(tick) + 3, 'end', (y.format ?? brief)(tick))]),
    across.ticks.map((tick) => [segment(px(tick), top, px(tick), bottom, { class: 'rule' }), label(px(tick), bottom + 14, 'middle', (x.format ?? brief)(tick))]),
    label((left + right) / 2, height - 4, 'middle', x.name),
    label(-(top + bottom) / 2, 9, 'middle', y.name, { transform: 'rotate(-90)' }),
    guides.map((guide) => svg('polyline', { points: path(guide), class: 'guide' })),
    series.map(({ model, points: own, line, dashed }) => [
      line && svg('polyline', { points: path(own), fill: 'none', stroke: colour(model), 'stroke-width': 1.5, 'stroke-dasharray': dashed && '2 3' }),
      own.map((point) => [
        point.low != null && segment(px(point.x), py(point.low), px(point.x), py(point.high), whisker(model)),
        marker(px(point.x), py(point.y), model, point, line ? 2.6 : 4.5),
      ]),
    ]),
  ]);
}

// A row for each distinct `x`, which is a name, with each model's `y` along it.
function dotChart({ title, note, series, name, include }) {
  const points = series.flatMap((one) => one.points);
  if (!points.length) return null;
  const names = unique(points.map((point) => point.x));
  const shorten = (text) => (text.length > 22 ? `${text.slice(0, 21)}…` : text);
  const left = 14 + 5.8 * Math.max(...names.map((text) => shorten(text).length));
  const [right, band] = [WIDTH - 14, 12 + 8 * series.length];
  const bottom = names.length * band;
  const across = scale(points.flatMap((point) => [point.y, point.low, point.high]), { include });
  const px = (value) => left + across.place(value) * (right - left);
  return chartCard(title, note, bottom + 36, [
    across.ticks.map((tick) => [segment(px(tick), 0, px(tick), bottom, { class: tick === 0 ? 'guide' : 'rule' }), label(px(tick), bottom + 14, 'middle', brief(tick))]),
    label((left + right) / 2, bottom + 32, 'middle', name),
    names.map((text, index) => label(left - 8, (index + 0.5) * band + 3, 'end', [shorten(text), svg('title', {}, text)])),
    series.map(({ model, points: own }, lane) => own.map((point) => {
      const at = names.indexOf(point.x) * band + 10 + 8 * lane;
      return [point.low != null && segment(px(point.low), at, px(point.high), at, whisker(model)), marker(px(point.y), at, model, point, 3)];
    })),
  ]);
}
