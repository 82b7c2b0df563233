import t from 'tap'
import { codeOf, messageOf } from '#lib/errors.js'

t.test('anything that can be thrown has a message', async (t) => {
  t.equal(messageOf(new Error('boom')), 'boom')
  t.equal(messageOf('boom'), 'boom')
  t.equal(messageOf(Object.create(null)), '[object Object]')
})

t.test('only a string counts as a code', async (t) => {
  t.equal(codeOf({ code: 'ENOENT' }), 'ENOENT')
  t.equal(codeOf({ code: 7 }), undefined)
  t.equal(codeOf(null), undefined)
})
