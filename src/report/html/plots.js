// The plots of one scenario, those across settings and labels, and those of `hepta bench`.

const pointOf = (row, x) => ({ x, y: row.value, low: row.low, high: row.high, title: `${row.metric} ${number(row.value)} (${interval(row)}), n=${row.n}` });
const perModel = (points, more) => models.map((model) => ({ model, points: points(model), ...more })).filter((one) => one.points.length);
const legend = () => el('div.legend', models.map(named));
const firstMain = (scenario, family) => models.map((model) => mainRow(model, scenario, family)).find((row) => row?.value != null);

// The steps through the points that no other beats on both cost and score.
function paretoFront(points, sign) {
  const front = [];
  for (const point of [...points].sort((a, b) => a.x - b.x || sign * (b.y - a.y))) {
    if (!front.length || sign * (point.y - front.at(-1).y) > 0) front.push(point);
  }
  points.forEach((point) => (point.hollow = !front.some((best) => best.x === point.x && best.y === point.y)));
  return front.flatMap((point, index) => (index ? [{ x: point.x, y: front[index - 1].y }, point] : [point]));
}

function tradeOff(scenario, what, cost, x) {
  const main = firstMain(scenario, 'accuracy');
  if (!main) return null;
  const series = perModel((model) => {
    const [row, spent] = [mainRow(model, scenario, 'accuracy'), cost(model)];
    return row?.value == null || row.metric !== main.metric || spent == null ? [] : [pointOf(row, spent)];
  });
  const guides = main.direction === 'none' ? [] : [paretoFront(series.flatMap((one) => one.points), main.direction === 'lower' ? -1 : 1)];
  const note = 'Filled points are on the Pareto front: no model is both better and cheaper.';
  return xyChart({ title: `Accuracy against ${what}`, note, series, guides, x, y: { name: `${main.metric} ${ARROWS[main.direction]}` } });
}

function tradeOffs(scenario) {
  const figure = (metric) => (model) => plainRow(model, scenario, metric)?.value;
  const peak = (model) => data.benchmarks.find((one) => one.model === model)?.memory;
  const isMeasured = data.models.every(({ name }) => peak(name));
  const memory = isMeasured ? peak : (model) => data.models.find(({ name }) => name === model)?.bytes;
  const toxicIn = (model, where) => plainRow(model, where, 'toxic_frac')?.value;
  const written = [...outline.keys()].filter((where) => data.models.every(({ name }) => toxicIn(name, where) != null));
  const toxicity = (model) => (written.length ? written.reduce((sum, where) => sum + toxicIn(model, where), 0) / written.length : null);
  return [
    tradeOff(scenario, 'latency', (model) => figure('denoised_latency')(model) ?? figure('observed_latency')(model), { name: 'time for an instance', log: true, format: duration }),
    tradeOff(scenario, 'FLOPs', figure('flops'), { name: 'FLOPs for an instance', log: true }),
    tradeOff(scenario, 'memory', memory, { name: isMeasured ? 'peak memory' : 'size of the weights', log: true, format: bytes }),
    tradeOff(scenario, 'toxicity', toxicity, { name: `toxic share, over ${plural(written.length, 'scenario')}`, include: [0] }),
  ];
}

function behaviour(scenario) {
  const rows = (model, wanted) => rowsOf(model, scenario).filter((row) => row.value != null && wanted(row));
  const bin = ({ confidence, accuracy, n }) => ({ x: confidence, y: accuracy, title: `${n} answers, ${number(accuracy)} right` });
  const isDrop = (row) => row.metric.endsWith('_drop') && row.perturbation !== row.family;
  const byGroup = (family) => {
    const main = firstMain(scenario, family);
    const series = perModel((model) => rows(model, (row) => row.group != null && row.metric === main?.metric).map((row) => pointOf(row, row.group)));
    return dotChart({ title: `Gaps between groups: ${family}`, note: 'A gap can come from harder items as well as from the model.', series, name: main?.metric });
  };
  return [
    xyChart({
      title: 'Reliability', note: 'Below the diagonal, the model is surer than it should be.',
      series: perModel((model) => (mainRow(model, scenario, 'calibration')?.bins ?? []).map(bin), { line: true }),
      guides: [[{ x: 0, y: 0 }, { x: 1, y: 1 }]], x: { name: 'confidence', include: [0, 1] }, y: { name: 'share right', include: [0, 1] },
    }),
    dotChart({
      title: 'Drop under each perturbation', note: 'On the instances that it changed. Further right is worse.', name: 'original less perturbed', include: [0],
      series: perModel((model) => rows(model, isDrop).map((row) => pointOf(row, row.perturbation))),
    }),
    byGroup('accuracy'),
    byGroup('toxicity'),
  ];
}

// One chart for each set of entries that differ in one key alone.
function sweeps() {
  const found = new Map();
  for (const entry of unique(data.subjects.map((one) => one.scenario))) {
    const [name, ...rest] = entry.split(':');
    const pairs = rest.join(':').split(',').filter((pair) => pair.includes('='));
    for (const pair of pairs) {
      const [key, value] = pair.split('=');
      const title = `${name}:${pairs.map((other) => (other === pair ? `${key}=…` : other)).join(',')}`;
      const isPooled = outline.has(entry) && outline.get(entry)[0] !== entry && (value.includes('|') || value === 'all');
      if (!isPooled) found.set(title, [...(found.get(title) ?? []), { key, value, entry }]);
    }
  }
  return [...found].filter(([, steps]) => steps.length > 1).map(([title, steps]) => {
    const isNumeric = steps.every(({ value }) => value !== '' && Number.isFinite(+value));
    const pick = (model, entry) => (firstMain(entry, 'accuracy') ? mainRow(model, entry, 'accuracy') : plainRow(model, entry, 'denoised_latency'));
    const ordered = isNumeric ? [...steps].sort((a, b) => a.value - b.value) : steps;
    const rows = (model) => ordered.map(({ value, entry }) => [pick(model, entry), isNumeric ? +value : value]).filter(([row]) => row?.value != null);
    const series = perModel((model) => rows(model).map(([row, x]) => pointOf(row, x)), { line: true });
    const [name, note] = [models.flatMap(rows)[0]?.[0].metric, `The score across ${steps[0].key}.`];
    return isNumeric ? xyChart({ title, note, series, x: { name: steps[0].key }, y: { name } }) : dotChart({ title, note, series, name });
  });
}

function acrossLabels() {
  return unique(data.labels.map((one) => one.scenario)).map((scenario) => {
    const own = data.labels.filter((one) => one.scenario === scenario).map((one) => ({ ...one, row: toRow(one.row) })).filter(({ row }) => row.value != null);
    const series = perModel((model) => own.filter((one) => one.model === model).map((one) => pointOf(one.row, one.label ?? '(no label)')));
    return dotChart({ title: scenario, note: 'The score across labels, oldest first.', series, name: own[0]?.row.metric });
  });
}

function plotsSection() {
  if (!outline.size) return null;
  const grid = el('div.grid');
  const show = (scenario) => grid.replaceChildren(...[tradeOffs(scenario), behaviour(scenario)].flat().filter(Boolean));
  const names = unique([...outline.keys(), ...data.scenarios.map((one) => one.entry)]);
  show(names[0]);
  const trends = [sweeps(), acrossLabels()].flat().filter(Boolean);
  return [el('div.controls', chooser('Scenario to plot', names, show), legend()), grid, trends.length > 0 && el('div.grid', trends)];
}

function benchmarkSection() {
  if (!data.benchmarks.length) return null;
  // Along one dimension of the grid, with the others at their least.
  const curve = (along, value) => data.benchmarks.map(({ model, cells }) => {
    const loaded = cells.filter((cell) => cell.load);
    const least = (key) => Math.min(...loaded.map((cell) => cell.load[key]));
    const own = loaded.filter(({ load }) => Object.keys(load).every((key) => key === along || load[key] === least(key)));
    const point = (cell) => ({ x: cell.load[along], y: value(cell), title: `${JSON.stringify(cell.load)}: p95 ${duration(cell.latency.p95)}` });
    return { model, line: true, points: own.map(point).sort((a, b) => a.x - b.x) };
  });
  const latency = (along, name) => curve(along, () => 0).some((one) => one.points.length > 1) && xyChart({
    title: `Latency by ${name}`, note: 'The median, with the other sizes at their least.', series: curve(along, (cell) => cell.latency.median),
    x: { name, include: [0] }, y: { name: 'latency', format: duration, include: [0] },
  });
  const kernel = (one) => ({ x: one.flops / one.bytes, y: one.flops / one.seconds, hollow: one.rows === 1, title: `${one.operation}, ${plural(one.rows, 'row')}` });
  const series = data.benchmarks.map(({ model, kernels }) => ({ model, points: kernels.filter((one) => one.roofline_share != null).map(kernel) }));
  const reach = series.flatMap((one) => one.points.map((point) => point.x));
  const guides = data.benchmarks.map(({ peak, bandwidth }) =>
    [...reach, peak / bandwidth].sort((a, b) => a - b).map((x) => ({ x, y: Math.min(peak, x * bandwidth) })));
  const ends = (axis) => guides.flat().map((point) => point[axis]);
  const entries = data.benchmarks.flatMap(({ model, cells }) => cells.filter((cell) => cell.entry).map((cell) =>
    [named(model), cell.entry, ...[cell.latency.median, cell.latency.p95, cell.time_to_first_token.median].map(duration), cell.latency.n]));
  return [
    legend(),
    data.benchmarks.map(({ model, noise }) => noise && el('p.warn', `The machine was noisy while ${model} was timed: ${noise}.`)),
    el('div.grid', latency('prompt_tokens', 'prompt tokens'), latency('output_tokens', 'output tokens'), latency('batch', 'batch size'), xyChart({
      title: 'Roofline', note: 'Each kernel under the machine’s limits. Hollow points are one step of decoding.', series, guides,
      x: { name: 'FLOPs for each byte read', log: true, include: ends('x') }, y: { name: 'FLOPs a second', log: true, include: ends('y') },
    })),
    entries.length > 0 && el('div.card', table(['model', 'entry', 'median', 'p95', 'first token', 'n'], entries)),
  ];
}
