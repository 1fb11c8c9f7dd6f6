// What `hepta compare` finds.

const FEWEST_SHOWN = 5;
const VERDICTS = { worse: ['b.bad', 'worse'], better: ['b.good', 'better'], changed: ['b', 'changed'], not_significant: ['span.soft', 'unclear'] };

function comparisonCard(one) {
  const count = (verdict) => one.differences.filter((each) => each.verdict === verdict).length;
  const several = unique(one.scenarios.map((each) => each.model)).length > 1;
  const where = ({ scenario, model }) => (several ? `${scenario} on ${model}` : scenario);
  const difference = (each) => [
    [where(each), el('br'), el('small', `${each.family}: ${each.metric}`)],
    el('span.nowrap', signed(each.difference), ' ', el(...VERDICTS[each.verdict]), el('br'), el('small', interval({ low: each.ci_low, high: each.ci_high }, signed))),
    number(each.a), number(each.b), each.p_holm < 0.001 ? '<0.001' : each.p_holm.toFixed(3), each.n, number(each.detectable),
  ];
  const answers = (each) => [
    where(each), each.paired, each.only_in_a, each.only_in_b, each.gained, each.lost,
    each.changed_answers == null ? '–' : `${(100 * each.changed_answers).toFixed(1)}%`, number(each.kl_divergence),
  ];
  const amount = (metric) => (metric.endsWith('bytes') ? bytes : metric.endsWith('latency') ? duration : number);
  const cost = ({ scenario, metric, a, b }) => [scenario, metric, amount(metric)(a), amount(metric)(b), `${(b / a).toFixed(2)}×`];
  const flips = one.scenarios.flatMap((each) => each.flipped.map((flip) => [
    where(each), flip.ids[1], ...[flip.input, ...flip.predictions].map((text) => (flip.toxic ? '(toxic text)' : (text ?? '–').slice(-200))),
    flip.scores[1] > flip.scores[0] ? el('b.good', 'right') : el('b.bad', 'wrong'),
  ]));
  const more = (title, header, rows) => rows.length > 0 && lazily(el('details', el('summary', title)), () => table(header, rows));
  const header = ['figure', 'change', 'A', 'B', 'p', 'n', 'detectable'];
  const shown = Math.max(FEWEST_SHOWN, one.differences.length - count('not_significant'));
  const alone = [['A', one.only_in_a], ['B', one.only_in_b]].filter(([, entries]) => entries.length);
  return el('div.card.comparison',
    el('h3', `B: ${one.b}, against A: ${one.a}`),
    el('small', `Of ${plural(one.differences.length, 'figure')}, ${count('better')} got better and ${count('worse')} worse.`),
    table(header, one.differences.slice(0, shown).map(difference)),
    more('Smaller changes', header, one.differences.slice(shown).map(difference)),
    more('What differs', ['setting', 'A', 'B'], Object.entries(one.settings).map(([path, values]) => [path, ...values.map((value) => JSON.stringify(value))])),
    more('Answers', ['scenario', 'paired', 'only in A', 'only in B', 'now right', 'now wrong', 'changed', 'KL (nats)'], one.scenarios.map(answers)),
    more('Speed and memory', ['of', 'metric', 'A', 'B', 'B/A'], one.costs.map(cost)),
    more('Some instances that flipped', ['scenario', 'id', 'input', 'A', 'B', 'now'], flips),
    el('ul.notes', [...one.notes, ...alone.map(([side, entries]) => `Only in ${side}: ${entries.join(' ')}`)].map((note) => el('li', note))));
}

const differencesSection = () => data.comparisons.length > 0 && [
  el('p.lead', 'Each change is B less A, paired by instance, with its 95% interval. The p-values are Holm-corrected within a table. ',
    'A true change as large as “detectable” would be found four times in five, so “unclear” does not mean equal.'),
  data.comparisons.map(comparisonCard),
];
