import { createHash } from 'node:crypto'
import t from 'tap'
import { estimateMessages, estimatePreamble } from '#lib/providers/pricing/estimate.js'
import { PNG, result, search, user } from '../../support/model-server/client.js'

const noise = Buffer.concat(Array.from({ length: 16 }, (_, at) => createHash('sha512').update(`${at}`).digest()))
const rows = Array.from({ length: 12 }, (_, at) => ({
  id: noise.readUInt16BE(at),
  name: `user_${at}`,
  active: at % 3 === 0,
  tags: ['a', 'b'],
}))

/** Texts of the kinds that agents send. */
const SAMPLES = {
  prose: `The ferry left a little after six, and by then the harbour had already gone quiet. Marta stood at the rail
with her collar turned up, watching the lights of the town draw together behind her. She had told nobody that she was
leaving, partly because there was nobody in particular to tell, and partly because any explanation would have sounded
like an apology. In her pocket was the letter from the observatory, which offered a modest salary, a room above the
workshop and the responsibility for keeping eleven instruments in working order through the winter.`,
  code: `export async function loadConfig(path, { defaults = {} } = {}) {
  const text = await readFile(path, 'utf8').catch((error) => {
    if (error.code === 'ENOENT') return '{}'
    throw new Error(\`Cannot read \${path}: \${error.message}\`)
  })
  const config = { ...defaults, ...JSON.parse(text) }
  for (const [key, value] of Object.entries(config)) {
    if (typeof value === 'string' && value.startsWith('$')) config[key] = process.env[value.slice(1)]
  }
  return config
}`,
  json: JSON.stringify(rows),
  'indented JSON': JSON.stringify(rows, null, 2),
  digits: [...noise.subarray(0, 300)].join(''),
  'spaced digits': [...noise.subarray(0, 300)].map((byte) => byte % 10).join(' '),
  hex: noise.toString('hex'),
  base64: noise.toString('base64'),
  'random letters': [...noise].map((byte) => String.fromCharCode(97 + (byte % 26))).join(''),
  'random marks': [...noise].map((byte) => '!"#$%&()*+,-./:;<=>?@[]^_{|}~'[byte % 29]).join(''),
  chinese:
    '渡轮在六点过后离开了港口，那时码头已经安静下来。她站在栏杆旁，望着小镇的灯火渐渐远去。口袋里装着天文台的来信，信中答应给她一份微薄的薪水，并请她在整个冬天维护十一台仪器。',
  'traditional Chinese':
    '渡輪在六點過後離開了港口，那時碼頭已經安靜下來。她站在欄杆旁，望著小鎮的燈火漸漸遠去。口袋裡裝著天文臺的來信，信中答應給她一份微薄的薪水，並請她在整個冬天維護十一臺儀器。',
  russian:
    'Паром отошёл вскоре после шести, и к тому времени в гавани уже стало тихо. Марта стояла у перил и смотрела на огни города.',
  finnish:
    'Lautta lähti vähän kuuden jälkeen, ja silloin satama oli jo hiljentynyt. Marta seisoi kaiteen vieressä kaulus pystyssä ja katseli kaupungin valojen loittonevan takanaan.',
  emoji: '🙂🚀🧪👩‍👩‍👧‍👦🇳🇴🦑✅❤️🫠🎉'.repeat(5),
}

/** Each sample's tokens under o200k_base and cl100k_base (js-tiktoken) and under @anthropic-ai/tokenizer. */
const MEASURED = {
  prose: [113, 114, 114],
  code: [125, 123, 137],
  json: [266, 266, 255],
  'indented JSON': [506, 506, 496],
  digits: [255, 255, 307],
  'spaced digits': [599, 599, 300],
  hex: [1158, 1155, 1173],
  base64: [942, 988, 960],
  'random letters': [533, 556, 533],
  'random marks': [669, 662, 688],
  chinese: [78, 115, 106],
  'traditional Chinese': [91, 142, 130],
  russian: [39, 57, 66],
  finnish: [47, 66, 71],
  emoji: [155, 230, 210],
}

const tokensOf = (content) => estimateMessages([user(content)]) - estimateMessages([user('')])
const imageTokens = (data) => tokensOf({ type: 'image', mediaType: 'image/png', data })
const assistant = (part) => [{ role: 'assistant', parts: [part] }]

t.test('the estimate is never under a real tokenizer', async (t) => {
  for (const [kind, text] of Object.entries(SAMPLES)) t.ok(tokensOf(text) >= Math.max(...MEASURED[kind]), kind)
  t.ok(tokensOf(SAMPLES.digits) >= SAMPLES.digits.length, 'nor under one that takes digits singly')
})

t.test('prose and code get a margin, and no more', async (t) => {
  for (const kind of ['prose', 'code']) {
    const ratios = MEASURED[kind].map((count) => tokensOf(SAMPLES[kind]) / count)
    t.ok(Math.min(...ratios) >= 1.3 && Math.max(...ratios) <= 1.8, `${kind}: ${ratios}`)
  }
})

t.test('four rounds with two small tools fit in 8,000 tokens, and the estimates add up', async (t) => {
  const call = { type: 'call', id: 'a', name: 'repo.search', input: { query: 'loadConfig' } }
  const round = [...assistant(call), result(call, SAMPLES.code)]
  const messages = [user(SAMPLES.prose)]
  let total = 0
  for (let rounds = 0; rounds < 4; rounds++) {
    total += estimatePreamble({ system: 'Fix the bug.', tools: [search, search] }) + estimateMessages(messages)
    messages.push(...round)
  }
  t.ok(total < 8000, `${total}`)
  t.equal(estimateMessages(messages), estimateMessages(messages.slice(0, 1)) + 4 * estimateMessages(round))
})

t.test('everything that is sent is counted', async (t) => {
  const long = SAMPLES.prose
  const counts = {
    system: estimatePreamble({ system: long }) - estimatePreamble({}),
    tools: estimatePreamble({ tools: [{ ...search, schema: { long } }] }) - estimatePreamble({ tools: [search] }),
    outputSchema: estimatePreamble({ outputSchema: { long } }) - estimatePreamble({ outputSchema: {} }),
    arguments: estimateMessages(assistant({ type: 'call', id: 'a', name: 'b', input: { long } })),
    reasoning: estimateMessages(assistant({ type: 'reasoning', text: long })),
    encrypted: estimateMessages(assistant({ type: 'reasoning', text: '', native: { data: btoa(long) } })),
  }
  for (const [what, count] of Object.entries(counts)) t.ok(count > Math.max(...MEASURED.prose), what)
})

t.test('an image is estimated by its pixel count, and as a large one if its size cannot be read', async (t) => {
  const png = Buffer.from(PNG, 'base64')
  png.writeUInt32BE(1200, 16)
  png.writeUInt32BE(1000, 20)
  const jpeg = Buffer.from(`ffd8ffe00010${'00'.repeat(14)}ffc000110803e804b003`, 'hex')
  const gif = Buffer.from(`474946383961b004e803${'00'.repeat(14)}`, 'hex')
  t.strictSame([png, png.toString('base64'), jpeg, gif].map(imageTokens), [2000, 2000, 2000, 2000])
  t.equal(imageTokens(PNG), 1200)
  t.strictSame([new Uint8Array(100), jpeg.subarray(0, 25), ''].map(imageTokens), [5000, 5000, 5000])
})
