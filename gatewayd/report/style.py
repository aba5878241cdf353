"""The report's style sheet, on top of markup.py's. Colour never speaks alone: each tone comes with its word."""

STYLE = """
:root { --page: #f5f6f8; --card: #fff; --text: #1b2029; --quiet: #59626f; --peak: #b3cdf2; --tone: var(--quiet);
  --red: #c0182f; --orange: #bd4b00; --yellow: #866800; --green: #17753d; --violet: #7a35c2; --gutter: 5.5rem }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #111419; --card: #1a1f27; --text: #e4e8ee; --quiet: #9ca6b4; --ink: #6ba5f7; --peak: #2f4a73;
    --red: #ff7385; --orange: #ff9b52; --yellow: #e0c04a; --green: #5ccb8a; --violet: #c49bff } }
.critical, .found { --tone: var(--red) } .high { --tone: var(--orange) } .clean { --tone: var(--green) }
.medium, .doubtful, .notes { --tone: var(--yellow) } .incomplete { --tone: var(--violet) }
* { box-sizing: border-box; print-color-adjust: exact } html { scroll-padding-top: 3.5rem }
body { background: var(--page); color: var(--text); overflow-wrap: anywhere }
h1 { font-size: 1.45rem; line-height: 1.25 } h2 { font-size: 1.1rem; margin: 0 }
h3 { font-size: .95rem; margin: 1rem 0 0 } a { color: var(--ink) }
code { font: .88em ui-monospace, monospace } summary, label { cursor: pointer }
.quiet, footer, figcaption, thead th, dt, .number, .when, .back { color: var(--quiet); font-size: .85rem }
thead th { font-weight: 600 } tbody th { white-space: normal } footer { margin: 1.5rem 0 }
tbody tr:last-child > * { border: 0 }

.banner, .pill, .notes { background: color-mix(in srgb, var(--tone) 11%, var(--card)) }
.banner { border-left: 6px solid var(--tone); border-radius: 8px; padding: .9rem 1.1rem }
.banner h2 { font-size: 1.5rem; color: var(--tone) }
.pill { color: var(--tone); border-radius: 1rem; padding: .1rem .65rem; font-size: .85rem; font-weight: 600 }
.notes { border-radius: 6px; margin: .6rem 0; padding: .5rem .75rem .5rem 1.75rem; font-size: .9rem }
section, .overview > * { background: var(--card); border: 1px solid var(--line); border-radius: 8px }
section { margin: 1rem 0; padding: 1rem 1.1rem }
section > header { display: flex; flex-wrap: wrap; gap: .25rem 1rem; justify-content: space-between;
  align-items: baseline }
.overview { display: flex; flex-wrap: wrap; gap: 1rem; margin: 1rem 0 } .overview:empty { display: none }
.overview > * { flex: 1 1 auto; padding: .4rem } .overview > :has(.contents) { flex-basis: 100% }
.overview table { width: 100% }
nav { position: sticky; top: 0; z-index: 2; display: flex; gap: .4rem; overflow-x: auto; padding: .5rem 0;
  background: var(--page) }
label { position: relative; flex: none; border: 1px solid var(--line); border-radius: 1rem; padding: .15rem .8rem;
  background: var(--card) }
label b { color: var(--tone) } label input { position: absolute; opacity: 0 }
label:has(:checked) { border-color: var(--tone); box-shadow: inset 0 0 0 1px var(--tone) }
label:has(:focus-visible) { outline: 2px solid var(--ink) }

figure { margin: .75rem 0 1rem; break-inside: avoid }
figcaption { display: flex; flex-wrap: wrap; gap: 0 1rem; margin-bottom: 1rem }
figcaption b { color: var(--text) } figcaption > :last-child { margin-left: auto }
.key::before { content: ""; display: inline-block; width: .7em; height: .7em; margin-right: .35em;
  background: var(--fill) }
.mean { --fill: var(--ink) } .peak { --fill: var(--peak) } .cut, rect { --fill: #8886 } path, rect { fill: var(--fill) }
.plot, .times { position: relative; margin-left: var(--gutter) }
.plot { height: 10rem; border-bottom: 1px solid var(--quiet) }
.plot svg, .bands { position: absolute; inset: 0; width: 100%; height: 100% }
.bands { opacity: .16 } .band { position: absolute; height: 100%; background: var(--tone) }
.level { position: absolute; width: 100%; border-top: 1px solid var(--line) }
.level span, .times span { position: absolute; color: var(--quiet); font-size: .75rem; line-height: 1.25;
  white-space: nowrap }
.level span { right: 100%; top: -.65em; padding-right: .4rem }
.times { height: 1.6rem } .times:has(br) { height: 2.5rem }
.times span { border-left: 1px solid var(--quiet); padding: .25rem 0 0 .25rem }
.lane { display: grid; grid-template-columns: var(--gutter) 1fr; border-top: 1px solid var(--line); padding: 2px 0;
  font-size: .8rem }
.row { position: relative; height: 1.25rem }
.mark { position: absolute; top: 2px; bottom: 2px; min-width: 5px; border-radius: 3px; background: var(--tone);
  color: var(--card); font-size: .7rem; font-weight: 600; line-height: 1rem; text-align: center;
  text-decoration: none; white-space: nowrap; overflow: hidden }
.mark:hover, .mark:focus { outline: 2px solid var(--text); z-index: 1 }
dd summary { color: var(--ink) } .stretches { font-size: .85rem; margin-top: .4rem }
.stretches summary { color: var(--quiet) }

.incident { border-top: 1px solid var(--line); box-shadow: inset 3px 0 var(--tone); break-inside: avoid }
.incident:has(:target), .incident > summary:hover { background: color-mix(in srgb, var(--tone) 7%, transparent) }
.incident > summary { display: grid; grid-template-columns: 3.8rem 10rem 1fr auto; gap: 0 .6rem;
  align-items: baseline; padding: .45rem .5rem .45rem .75rem }
.number { white-space: nowrap } .number::before { content: "\\25B8\\A0" }
[open] .number::before { content: "\\25BE\\A0" }
.what small { color: var(--tone); font-weight: 600 }
.when { font-variant-numeric: tabular-nums; white-space: nowrap }
.when b { display: inline-block; min-width: 4rem; text-align: right; font-weight: 400; color: var(--text) }
.more { display: grid; grid-template-columns: minmax(0, 2fr) minmax(0, 3fr); gap: .5rem 1.5rem;
  padding: .25rem .5rem .9rem .75rem; font-size: .9rem; scroll-margin-top: 7rem }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1rem; margin: .25rem 0; align-content: start;
  align-items: baseline }
dd { margin: 0 } dd code { display: inline-block; padding: 0 .3rem; border-radius: 3px; background: #8882 }
.why { width: 100% } .why th:first-child { padding-left: 0; overflow-wrap: break-word }
.why code { color: var(--quiet) }
.why td { vertical-align: top } .why td:nth-child(2) { font-weight: 600 }
.bar { display: block; height: 4px; margin-left: auto; border-radius: 2px; background: var(--tone) }

@media (max-width: 52rem) {
  .incident > summary { grid-template-columns: auto 1fr auto } .story { grid-area: 2 / 1 / 3 / -1 }
  .more { grid-template-columns: minmax(0, 1fr) } }
@media (max-width: 36rem) {
  :root { --gutter: 2.4rem } body { margin: 1rem auto; padding: 0 .5rem } section { padding: .75rem .6rem }
  th, td { padding: .25rem .35rem } .times :is(span:nth-child(even), .late), .mark span { display: none }
  figcaption > :last-child { margin-left: 0 } .lane { display: block; padding-left: var(--gutter) }
  .when { grid-area: 3 / 1 / 4 / -1 } .contents td { white-space: normal; overflow-wrap: normal }
  .contents .pill { background: none; padding: 0 } }
@media print {
  :root { --page: #fff; color-scheme: light; font-size: 11px } body { margin: 0; max-width: none; font-size: 1rem }
  nav, .back { display: none } .scroll { overflow: visible }
  section { border: 0; padding: 0 } section > header, section > p, h3 { break-after: avoid }
  ::details-content { content-visibility: visible } .number::before { display: none }
  .more { grid-template-columns: minmax(0, 2fr) minmax(0, 3fr); font-size: 1em } }
"""
