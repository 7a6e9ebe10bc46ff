"""The styles. Every colour is mixed with the text's own, so a view suits whichever theme surrounds it."""

BASE = """
.ap { --faint: color-mix(in srgb, currentColor 4%, transparent); --rule: rgb(128 134 145 / .28);
  --soft: color-mix(in srgb, currentColor 68%, transparent); --hue: #3b82f6;
  --mono: ui-monospace, SFMono-Regular, Menlo, Consolas, monospace;
  container-type: inline-size; width: 100%; max-width: 920px; text-align: left; white-space: normal;
  font: 14px/1.45 system-ui, -apple-system, "Segoe UI", Roboto, Helvetica, Arial, sans-serif;
  font-variant-numeric: tabular-nums; overflow-wrap: anywhere; }
.ap, .ap * { box-sizing: border-box; }
.ap span { unicode-bidi: isolate; }
.ap-success { --hue: #16a34a; } .ap-fuse { --hue: #e8890c; } .ap-error { --hue: #e5484d; }
.ap-stopped { --hue: #8b5cf6; } .ap-ended, .ap-plain { --hue: #7c8798; }
.ap-agent0 { --hue: #7c8798; } .ap-agent1 { --hue: #3b82f6; } .ap-agent2 { --hue: #a855f7; }
.ap-agent3 { --hue: #0ea5a5; } .ap-agent4 { --hue: #ec4899; } .ap-agent5 { --hue: #84a31a; }
.ap-agent6 { --hue: #a9744f; }
.ap-ink, .ap-pill { color: color-mix(in srgb, var(--hue) 68%, currentColor); }
.ap-soft { color: var(--soft); font-size: 12px; font-weight: 400; }
.ap-strong { font-weight: 600; }
.ap-code { font-family: var(--mono); font-size: .9em; }
.ap-pill { display: inline-block; padding: 1px 8px; border-radius: 10px; font-size: 12px; font-weight: 600;
  background: color-mix(in srgb, var(--hue) 15%, transparent); }
.ap-card { border: 1px solid var(--rule); border-radius: 10px; overflow: hidden; margin: 4px 0; }
.ap-card > * + * { border-top: 1px solid var(--rule); }
.ap-section { padding: 12px 16px 14px; min-width: 0; }
.ap-heading { display: flex; flex-wrap: wrap; justify-content: space-between; align-items: baseline; gap: 0 12px;
  font-size: 13px; font-weight: 600; margin-bottom: 8px; }
.ap-row { display: flex; flex-wrap: wrap; align-items: baseline; gap: 2px 8px; }
.ap-end { margin-left: auto; }
.ap-verdict { display: grid; gap: 5px; padding: 14px 16px; box-shadow: inset 4px 0 var(--hue);
  background: color-mix(in srgb, var(--hue) 8%, transparent); }
.ap-title { font-size: 18px; font-weight: 600; line-height: 1.3; }
.ap-tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(124px, 1fr)); gap: 12px 24px; }
.ap-value { white-space: nowrap; font-size: 20px; font-weight: 600; line-height: 1.3; }
.ap-bar { display: flex; height: 6px; margin-top: 3px; border-radius: 3px; overflow: hidden;
  background: rgb(128 134 145 / .16); }
.ap-fill { background: var(--hue); }
.ap-plot { position: relative; height: 124px; margin: 20px 10px 22px 56px; font-size: 11px; white-space: nowrap; }
.ap-plot > * { position: absolute; }
.ap .ap-plot > svg { inset: 0; width: 100%; height: 100%; margin: 0; overflow: visible; }
.ap-grid { left: 0; right: 0; border-top: 1px solid rgb(128 134 145 / .2); }
.ap-y { right: calc(100% + 8px); transform: translateY(50%); color: var(--soft); }
.ap-x { top: calc(100% + 5px); transform: translateX(-50%); color: var(--soft); }
.ap-limit { --hue: #e5484d; font-weight: 600; }
.ap-level { left: 0; right: 0; border-bottom: 1.5px dashed var(--hue); padding: 0 0 1px 4px; }
.ap-beyond { left: 4px; bottom: calc(100% + 5px); font-weight: 400; }
"""

CHAT = """
.ap-columns { display: grid; grid-template-columns: minmax(0, 3fr) minmax(0, 2fr); }
.ap-columns > * + * { border-left: 1px solid var(--rule); }
.ap-chart { display: flex; flex-direction: column; }
.ap-chart > .ap-plot { flex: 1 0 auto; }
.ap-spender + .ap-spender { margin-top: 9px; }
.ap-area { fill: var(--hue); opacity: .12; }
.ap-curve { fill: none; stroke: var(--hue); stroke-width: 2; stroke-linejoin: round;
  vector-effect: non-scaling-stroke; }
.ap-ahead { stroke: #7c8798; stroke-dasharray: 2 4; stroke-width: 1.5; }
.ap-dot { width: 7px; height: 7px; border-radius: 50%; background: var(--hue); transform: translate(-50%, 50%); }
.ap-here { width: 11px; height: 11px; box-shadow: 0 0 0 4px color-mix(in srgb, var(--hue) 25%, transparent); }
.ap-transcript { padding: 12px 8px 8px; }
.ap-transcript > .ap-heading { padding: 0 8px; }
.ap-message { display: grid; grid-template-columns: var(--digits) minmax(0, 1fr); gap: 0 10px; padding: 6px 8px;
  margin-bottom: 2px; border-radius: 6px; }
.ap-number { text-align: right; line-height: 20px; white-space: nowrap; }
.ap-marked { background: color-mix(in srgb, var(--hue) 9%, transparent); }
.ap-stop { box-shadow: inset 0 0 0 1.5px var(--hue); }
.ap-text { white-space: pre-wrap; unicode-bidi: plaintext; }
.ap-note { margin-top: 4px; font-size: 13px; }
.ap summary { cursor: pointer; }
.ap-more[open] > summary { display: none; }
.ap-long:has(.ap-more[open]) > .ap-text { display: none; }
.ap-gap { margin: 4px 0; padding: 5px 8px; border-radius: 6px; background: var(--faint); text-align: center; }
.ap-figures { display: grid; grid-template-rows: auto 1fr; min-width: 0; }
.ap-figures .ap-tiles { grid-template-columns: none; grid-auto-flow: column; gap: 12px; }
.ap-figures .ap-value { font-size: 17px; }
.ap-figures > .ap-section:first-child { padding-bottom: 0; }
.ap-reel { display: flex; flex-direction: column-reverse; height: 300px; overflow-y: auto; }
.ap-reel > * { margin-bottom: auto; }
@container (max-width: 620px) {
  .ap-columns { grid-template-columns: minmax(0, 1fr); }
  .ap-columns > * + * { border-left: 0; border-top: 1px solid var(--rule); }
}
"""

REPORT = """
html.ap-page { color-scheme: light dark; color: #1f2328; background: #fff; }
@media (prefers-color-scheme: dark) { html.ap-page { color: #e6e8eb; background: #14161a; } }
html.ap-page body { max-width: 952px; margin: 0 auto; padding: 20px 16px 40px; box-sizing: border-box; }
.ap-masthead { margin: 4px 0 16px; }
.ap-masthead .ap-title { font-size: 26px; }
.ap-stack > .ap-card { margin-bottom: 16px; break-inside: avoid; }
.ap-stack .ap-heading { font-size: 15px; }
.ap-stack .ap-panel .ap-heading { font-size: 13px; }
.ap-stack .ap-verdict { padding: 10px 16px; }
.ap-whole > .ap-bar { height: 12px; margin: 12px 0 0; border-radius: 6px; }
.ap-scroll { overflow-x: auto; scrollbar-width: thin; }
.ap .ap-table.ap-table { width: 100%; margin: 0; border-collapse: collapse; table-layout: auto; font: inherit;
  color: inherit; }
.ap .ap-table.ap-table tr { background: none; }
.ap .ap-table.ap-table :is(th, td) { padding: 6px 0 6px 18px; text-align: right; white-space: nowrap;
  vertical-align: middle; border-top: 1px solid var(--rule); }
.ap .ap-table.ap-table thead, .ap .ap-table.ap-table th { border: 0; }
.ap .ap-table.ap-table :is(th, td):first-child { padding-left: 0; text-align: left; }
.ap-label { min-width: 110px; max-width: 300px; white-space: normal; }
.ap-gauge { width: 120px; display: inline-block; vertical-align: middle; }
.ap-range { position: relative; width: 150px; height: 12px; display: inline-block; vertical-align: middle;
  background: linear-gradient(var(--rule), var(--rule)) center / 100% 1px no-repeat; }
.ap-range > * { position: absolute; top: 2px; height: 8px; border-radius: 4px; background: var(--hue); }
.ap-range > .ap-interval { opacity: .35; }
.ap-range > .ap-point { width: 8px; margin-left: -4px; }
.ap-findings { display: grid; gap: 6px; margin-top: 10px; }
.ap-panels { display: grid; grid-template-columns: 1fr 1fr; gap: 20px 32px; }
.ap-panel { min-width: 0; }
.ap-panel .ap-plot { margin: 24px 16px 26px 36px; }
.ap-bins { inset: 0; display: flex; }
.ap-bin { flex: 1; display: flex; flex-direction: column-reverse; padding: 0 .5px; }
.ap-bin:hover { background: var(--faint); }
.ap-cap { top: -4px; bottom: 0; border-left: 1.5px dashed var(--hue); }
.ap-cap > span { position: absolute; bottom: 100%; right: -12px; }
.ap-key::before { content: ""; display: inline-block; width: 9px; height: 9px; margin-right: 5px;
  border-radius: 2px; background: var(--hue); }
@container (max-width: 620px) {
  .ap-panels { grid-template-columns: 1fr; }
  .ap-table :is(td:has(> .ap-gauge, > .ap-range), th:empty) { display: none; }
  .ap-label { min-width: 84px; }
  .ap .ap-table.ap-table :is(th, td) { padding-left: 12px; }
}
"""
