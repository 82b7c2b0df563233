import { html } from './html.js'

export const STYLE = html`<style>
  :root {
    color-scheme: light dark;
    --page: #fff;
    --ink: #1c2128;
    --soft: #59636e;
    --line: #d9dee4;
    --panel: #f5f7f9;
    --good: #157a3a;
    --bad: #c22b2b;
    --warn: #946200;
    --held: #1f5fd0;
  }
  @media (prefers-color-scheme: dark) {
    :root {
      --page: #12161b;
      --ink: #e4e9ef;
      --soft: #9aa5b1;
      --line: #313943;
      --panel: #1b2129;
      --good: #56c878;
      --bad: #ff8580;
      --warn: #e3b341;
      --held: #79b0ff;
    }
  }
  body {
    max-width: 54rem;
    margin: 2.5rem auto;
    padding: 0 1rem;
    background: var(--page);
    color: var(--ink);
    font:
      16px/1.5 system-ui,
      sans-serif;
    overflow-wrap: anywhere;
  }
  h1 {
    margin: 0;
    font-size: 1rem;
    font-weight: 600;
  }
  h2 {
    margin: 2.2rem 0 0.6rem;
    font-size: 1.1rem;
  }
  p {
    margin: 0.4rem 0;
  }
  small,
  dt {
    color: var(--soft);
    font-size: 0.875rem;
  }
  .headline {
    margin: 0;
    color: var(--held);
    font-size: 3.2rem;
    font-weight: 650;
    line-height: 1.15;
  }
  .caution {
    margin-bottom: 1rem;
    padding: 0.5rem 0.8rem;
    border-left: 4px solid var(--warn);
    background: var(--panel);
  }
  .tree {
    overflow-x: auto;
    white-space: nowrap;
  }
  .tree ul {
    margin: 0;
    padding-left: 0.4rem;
    list-style: none;
  }
  .tree li {
    position: relative;
    padding-left: 1.1rem;
    border-left: 1px solid var(--soft);
  }
  .tree li:last-child {
    border-color: transparent;
  }
  .tree li::before {
    content: '';
    position: absolute;
    left: -1px;
    width: 0.8rem;
    height: 0.75rem;
    border: solid var(--soft);
    border-width: 0 0 1px 1px;
  }
  .tree a {
    color: inherit;
    text-decoration: none;
  }
  .winner {
    font-weight: 700;
  }
  .text {
    white-space: pre-wrap;
  }
  dl {
    display: grid;
    grid-template-columns: max-content 1fr;
    gap: 0.3rem 1.2rem;
    align-items: baseline;
  }
  dd,
  figure {
    max-width: 40rem;
    margin: 0;
  }
  .kept,
  .added {
    color: var(--good);
  }
  .failed,
  .removed {
    color: var(--bad);
  }
  .rejected {
    color: var(--warn);
  }
  .reverted,
  .seed,
  .note {
    color: var(--soft);
  }
  svg text {
    fill: var(--soft);
    font-size: 14px;
    text-anchor: middle;
  }
  svg .end {
    text-anchor: end;
  }
  svg path {
    fill: none;
    stroke: currentColor;
    stroke-width: 2;
  }
  svg circle {
    fill: currentColor;
    stroke: var(--page);
    stroke-width: 1;
  }
  svg circle.reverted {
    fill: var(--page);
    stroke: currentColor;
    stroke-width: 2;
  }
  svg .grid {
    color: var(--line);
    stroke-width: 1;
  }
  svg .start {
    text-anchor: start;
  }
  svg .base {
    color: var(--soft);
    stroke-width: 1;
    stroke-dasharray: 5 4;
  }
  svg .edge {
    color: var(--line);
  }
  svg .needed {
    color: var(--warn);
  }
  svg .best {
    color: var(--good);
  }
  svg .holdout {
    color: var(--held);
  }
  article {
    padding: 0.7rem 0;
    border-top: 1px solid var(--line);
  }
  article header {
    display: grid;
    grid-template-columns: 1fr 5rem 4.5rem;
    gap: 0.8rem;
  }
  article header span {
    text-align: right;
    font-variant-numeric: tabular-nums;
  }
  h3 {
    margin: 0;
    font-size: 1rem;
    font-weight: 600;
  }
  summary {
    color: var(--soft);
    font-size: 0.875rem;
    cursor: pointer;
  }
  pre {
    margin: 0.4rem 0;
    padding: 0.7rem;
    overflow-x: auto;
    border-radius: 6px;
    background: var(--panel);
    font:
      13px/1.45 ui-monospace,
      monospace;
  }
</style>`
