import { createHash } from 'node:crypto'
import fs from 'node:fs'
import type { Snapshot } from './api-types.js'

const ICON =
  "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E" +
  "%3Cpath d='M1 15v-4.5h4.7V6h4.6V1.5H15V15z' fill='%233b6fe0'/%3E%3C/svg%3E"

/**
 * The page as one document, and a content security policy that allows only its own script and style. With a snapshot,
 * the page needs no server and may not contact one.
 */
export function pageDocument(snapshot?: Snapshot): { html: string; policy: string } {
  const [script, style] = [asset('page.js'), asset('page.css')]
  const policy = [
    "default-src 'none'",
    `script-src ${hashOf(script)}`,
    `style-src ${hashOf(style)}`,
    'img-src data:',
    `connect-src ${snapshot ? "'none'" : "'self'"}`,
    "base-uri 'none'",
    "form-action 'none'",
    // The browser then refuses to turn any text into markup, whatever the page's code should ask.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ].join('; ')
  const data = snapshot && JSON.stringify(snapshot).replaceAll('<', '\\u003c')

  const html = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Stepbook</title>
<link rel="icon" href="${ICON}">
<style>${style}</style>
</head>
<body>
<noscript>This page needs JavaScript. It makes no outside requests.</noscript>
${data ? `<script type="application/json" id="snapshot">${data}</script>` : ''}
<script>${script}</script>
</body>
</html>
`
  return { html, policy }
}

function asset(name: string): string {
  return fs.readFileSync(new URL(`../bundle/${name}`, import.meta.url), 'utf8')
}

function hashOf(source: string): string {
  return `'sha256-${createHash('sha256').update(source).digest('base64')}'`
}
