import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { CHECKOUT } from '../support/cli.js'

const pagesIn = (folder) =>
  fs
    .readdirSync(path.join(CHECKOUT, folder))
    .map((name) => path.join(folder, name.endsWith('.md') ? name : `${name}/README.md`))
    .filter((page) => fs.existsSync(path.join(CHECKOUT, page)))

const proseOf = (page) => fs.readFileSync(path.join(CHECKOUT, page), 'utf8').replace(/^ *```.*?^ *```/gms, '')

/** The anchors that GitHub makes of a page's headings. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  )

/** A page's links within the checkout, each with the path of its file. */
const linksOf = (page) =>
  [...proseOf(page).matchAll(/\]\((?!\w+:)([^)#\s]*)(?:#([^)]+))?\)/g)].map(([, file, anchor]) => ({
    page,
    file: file ? path.join(path.dirname(page), file) : page,
    anchor,
  }))

const resolves = ({ file, anchor }) =>
  fs.existsSync(path.join(CHECKOUT, file)) && (anchor === undefined || anchorsOf(file).includes(anchor))

t.test('every link in the manual leads to a file, and to a heading in it', async (t) => {
  const links = ['README.md', ...['docs', 'flows', 'contrib'].flatMap(pagesIn)].flatMap(linksOf)
  const broken = links.filter((link) => !resolves(link))
  t.same(broken, [])
})

t.test('the README links to every page of the manual', async (t) => {
  const linked = linksOf('README.md').map(({ file }) => file)
  const missing = pagesIn('docs').filter((page) => !linked.includes(page))
  t.same(missing, [])
})
