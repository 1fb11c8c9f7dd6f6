// Puts the page together.

const heading = models.length > 2 ? plural(models.length, 'model') : models.map((model) => model.split('/').at(-1)).join(' and ');
document.title = `${heading} · hepta`;
document.getElementById('top').append(
  el('div.eyebrow', 'Evaluation report'),
  el('h1', heading),
  el('p.soft', `${plural(outline.size, 'scenario')} · ${data.date.slice(0, 10)} · hepta ${data.version}`));

for (const [id, title, make] of [
  ['results', 'Results', matrixSection],
  ['differences', 'Differences', differencesSection],
  ['plots', 'Plots', plotsSection],
  ['speed', 'Speed', benchmarkSection],
  ['instances', 'Instances', instancesSection],
  ['conditions', 'Conditions', conditionsSection],
]) {
  const content = make();
  if (!content) continue;
  document.getElementById('contents').append(el('a', { href: `#${id}` }, title));
  document.getElementById('sections').append(el('section', { id }, el('h2', title), content));
}
addEventListener('beforeprint', () => document.querySelectorAll('details.scenario').forEach((details) => (details.open = true)));
