import t from 'tap'
import { codesOf, PNG, PROTOCOLS, result, setUp, user } from '../support/model-server/client.js'

const JPEG = Buffer.from('ffd8ffe000104a46494600', 'hex')
const SVG = Buffer.from('<svg xmlns="http://www.w3.org/2000/svg"/>')
const image = (mediaType, data) => ({ type: 'image', mediaType, data })
const imagesIn = ({ messages }) => messages.flatMap(({ images = [] }) => images.map((url) => url.split(';')[0]))

function shownByTool(picture, id = 'a') {
  const call = { type: 'call', id, name: 'screenshot', input: {} }
  return [{ role: 'assistant', parts: [call] }, result(call, picture)]
}

for (const protocol of PROTOCOLS) {
  t.test(`${protocol}: an image goes out under its real type`, async (t) => {
    const { server, ask } = await setUp(t, { protocol, reply: [{ text: 'Seen' }] })
    const reply = await ask({ messages: [user(image('image/jpg', PNG)), ...shownByTool(image('image/png', JPEG))] })
    t.strictSame(imagesIn(server.requests[0]), ['data:image/png', 'data:image/jpeg'])
    t.strictSame(codesOf(reply), [])
  })

  t.test(`${protocol}: a type that no model takes becomes a note, with a warning`, async (t) => {
    const { server, ask } = await setUp(t, { protocol, reply: [{ text: 'Seen' }] })
    const reply = await ask({
      messages: [user(image('image/tiff', 'SUkqAA==')), ...shownByTool(image('image/png', SVG))],
    })
    t.strictSame(imagesIn(server.requests[0]), [])
    t.match(server.requests[0].messages, [{ text: /image\/tiff is left out/ }, {}, { text: /svg\+xml is left out/ }])
    t.strictSame(codesOf(reply), ['image_dropped', 'image_dropped'])
  })

  t.test(
    `${protocol}: a tool's image that the server refuses is left out, and a later one is still sent`,
    async (t) => {
      const reply = (request) => (imagesIn(request).includes('data:image/jpeg') ? { status: 400 } : { text: 'Seen' })
      const { server, ask } = await setUp(t, { protocol, reply })
      const messages = [user('Look'), ...shownByTool(image('image/jpeg', JPEG))]
      t.strictSame(codesOf(await ask({ messages })), ['image_dropped'])
      await ask({ messages: [...messages, ...shownByTool(image('image/png', PNG), 'b')] })
      t.strictSame(server.requests.map(imagesIn), [['data:image/jpeg'], [], ['data:image/png']])
    },
  )
}

t.test("a prompt's image that the server refuses is an error, since the task may be about it", async (t) => {
  const { server, ask } = await setUp(t, { protocol: 'chat', reply: () => ({ status: 400 }) })
  await t.rejects(ask({ messages: [user('Describe', image('image/png', PNG))] }), { code: 'bad_request' })
  t.equal(server.requests.length, 1)
})

t.test('a 500 drops an image only if it says that images are not supported', async (t) => {
  const failing = (message) => ({ status: 500, body: { error: { message } } })
  const reply = [failing('Still provisioning the image'), failing('image input is not supported'), { text: 'Seen' }]
  const { ask } = await setUp(t, { protocol: 'chat', reply })
  const messages = [user('Look'), ...shownByTool(image('image/png', PNG))]
  await t.rejects(ask({ messages }), { code: 'server_error' })
  t.strictSame(codesOf(await ask({ messages })), ['image_dropped'])
})
