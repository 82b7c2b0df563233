import t from 'tap'
import { Excerpt } from '#lib/process/excerpt.js'

function excerptOf(text, chunkBytes) {
  const excerpt = new Excerpt(8)
  const bytes = Buffer.from(text)
  for (let at = 0; at < bytes.length; at += chunkBytes) excerpt.push(bytes.subarray(at, at + chunkBytes))
  return excerpt.text('See the log.')
}

t.test('output that fits is whole, and longer output says how much is missing', async (t) => {
  for (const chunkBytes of [1, 3, 100]) {
    for (const text of ['', 'abc', 'abc€d', 'abcdefgh']) t.equal(excerptOf(text, chunkBytes), text)
    t.equal(excerptOf('abcdefghijk', chunkBytes), 'abcd\n[3 bytes are left out. See the log.]\nhijk')
  }
})

t.test('the cut leaves no half of a character', async (t) => {
  t.match(excerptOf('€€€€€', 2), /^€\n\[.*\]\n€$/)
})
