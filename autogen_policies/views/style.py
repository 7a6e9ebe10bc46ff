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
.ap-value { font-size: 20px; font-weight: 600; line-height: 1.3; }
.ap-bar { display: flex; height: 6px; margin-top: 3px; border-radius: 3px; overflow: hidden;
  background: rgb(128 134 145 / .16); }
.ap-fill { background: var(--hue); }
.ap-plot { position: relative; height: 124px; margin: 24px 10px 22px 48px; font-size: 11px; white-space: nowrap; }
.ap-plot > * { position: absolute; }
.ap .ap-plot > svg { inset: 0; width: 100%; height: 100%; margin: 0; overflow: visible; }
.ap-grid { left: 0; right: 0; border-top: 1px solid rgb(128 134 145 / .2); }
.ap-y { right: calc(100% + 8px); transform: translateY(50%); color: var(--soft); }
.ap-x { top: calc(100% + 5px); transform: translateX(-50%); color: var(--soft); }
.ap-limit { --hue: #e5484d; font-weight: 600; }
.ap-level { left: 0; right: 0; border-bottom: 1.5px dashed var(--hue); padding: 0 0 1px 4px; }
.ap-beyond { left: 4px; bottom: calc(100% + 3px); }
"""

CHAT = """
.ap-columns { display: grid; grid-template-columns: 3fr 2fr; }
.ap-columns > * + * { border-left: 1px solid var(--rule); }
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
.ap-speaker { font-weight: 600; }
.ap-marked { background: color-mix(in srgb, var(--hue) 9%, transparent); }
.ap-stop { box-shadow: inset 0 0 0 1.5px var(--hue); }
.ap-text { white-space: pre-wrap; unicode-bidi: plaintext; }
.ap-note { margin-top: 4px; font-size: 13px; }
.ap summary { cursor: pointer; }
.ap-more[open] > summary { display: none; }
.ap-long:has(.ap-more[open]) > .ap-text { display: none; }
.ap-gap { margin: 4px 0; padding: 5px 8px; border-radius: 6px; background: var(--faint); text-align: center; }
.ap-reel { display: flex; flex-direction: column-reverse; height: 300px; overflow-y: auto; }
.ap-reel > * { margin-bottom: auto; }
@container (max-width: 620px) {
  .ap-columns { grid-template-columns: 1fr; }
  .ap-columns > * + * { border-left: 0; border-top: 1px solid var(--rule); }
}
"""
