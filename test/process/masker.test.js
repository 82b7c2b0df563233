import fc from 'fast-check'
import t from 'tap'
import { maskText } from '#lib/formats/secrets.js'
import { Masker } from '#lib/process/masker.js'

function through(secrets, bytes, cuts) {
  const masker = new Masker(secrets.map((value, index) => ({ value, mask: `<${index}>` })))
  const edges = [0, ...cuts.toSorted((a, b) => a - b), Infinity]
  return Buffer.concat([...edges.slice(1).map((end, at) => masker.push(bytes.subarray(edges[at], end))), masker.end()])
}

t.test('a secret is masked wherever the stream is cut', async (t) => {
  const bytes = Buffer.from('a pä$$.word\\n and pä$$.word\\n-longer, pä$')
  const cut = [...bytes.keys()].map((at) => String(through(['pä$$.word\\n', 'pä$$.word\\n-longer'], bytes, [at])))
  t.same(new Set(cut), new Set(['a <0> and <1>, pä$']))
})

t.test('how a stream is cut makes no difference, even for secrets that overlap', async (t) => {
  const text = (minLength, maxLength) =>
    fc.string({ unit: fc.constantFrom('a', 'b', '-', ' '), minLength, maxLength, size: 'max' })
  const same = fc.property(fc.array(text(1, 4)), text(0, 40), fc.array(fc.nat(40)), (secrets, stream, cuts) =>
    through(secrets, Buffer.from(stream), cuts).equals(through(secrets, Buffer.from(stream), [])),
  )
  t.doesNotThrow(() => fc.assert(same, { numRuns: 1000 }))
})

t.test('bytes that are not text pass unchanged', async (t) => {
  const bytes = Buffer.from([...Array(256).keys()])
  t.same(through(['a-secret'], bytes, [100]), bytes)
})

t.test('an ordinary word is masked only where it stands alone, and any other secret everywhere', async (t) => {
  const values = ['postgres', 's3cretvalue', 'abcdefghijklmnop']
  const secrets = values.map((value, index) => ({ value, mask: `<${index}>` }))
  const masked =
    '<0> postgresql node-postgres postgres-js my_postgres u:<0>@h -p<0> \\n<0> %3D<0> \x1B[1;31m<0>\n-<0>- a<1>b a<2>b <0>'
  const text = masked.replace(/<(\d)>/g, (_mask, index) => values[index])
  const bytes = Buffer.from(text)
  const streamed = [...bytes.keys()].map((at) => String(through(values, bytes, [at, at + 1])))
  t.same(new Set([maskText(text, secrets), ...streamed]), new Set([masked]))
})
