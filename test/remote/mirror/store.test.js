import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { sha256 } from '#lib/formats/digest.js'
import { Bucket } from '#lib/remote/mirror/bucket.js'
import { addressOf, mirrorAccess, mirrorAccessSchema } from '#lib/remote/mirror/location.js'
import { BLOCK_BYTES } from '#lib/remote/mirror/manifest.js'
import { MirrorStore } from '#lib/remote/mirror/store.js'
import { listFolder } from '#lib/remote/payload/files.js'
import { needs } from '../../support/programs.js'
import { scratch, writeFiles } from '../../support/run.js'
import { relayTo, startS3 } from '../../support/s3.js'

for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) delete process.env[name]

const KEYS = { AWS_ACCESS_KEY_ID: 'id', AWS_SECRET_ACCESS_KEY: 'secret' }

const accessTo = ({ url, env }) => mirrorAccess(url, env)
const storeAt = (t, server, signal) => new MirrorStore(accessTo(server), t.name, signal)
const bucketAt = (t, server) => new Bucket(accessTo(server), t.name)
const publish = (store, owner, root, note = null) => store.publish(owner, root, listFolder(root), note)
const sends = (request, what) => request.method === 'PUT' && request.url.includes(what)
const writesManifest = (request) => sends(request, '/manifest.json')
const failure = (status, code) => ({ status, body: `<Error><Code>${code}</Code></Error>` })
const stateOf = (root) =>
  listFolder(root).map((file) => ({ ...file, digest: sha256(fs.readFileSync(path.join(root, file.name))) }))

/** The sizes of the chunks sent since this was last asked. */
const sentThrough = (relay) =>
  relay.requests.splice(0).flatMap((request) => (sends(request, '/chunks/') ? [request.body.length] : []))

async function downloaded(t, server) {
  const into = scratch(t)
  await storeAt(t, server).download(into)
  return stateOf(into)
}

/** A relay that does something once, before it passes on the first request of a kind. */
function before(t, s3, matches, action) {
  let done
  return relayTo(t, s3, async (request, forward) => {
    if (matches(request)) await (done ??= action() ?? true)
    return forward()
  })
}

t.test('access is read from the AWS variables, and a mistake is refused by name', async (t) => {
  const env = { ...KEYS, AWS_SESSION_TOKEN: 'token\n', AWS_REGION: '', AWS_DEFAULT_REGION: 'eu-west-1' }
  const access = mirrorAccess('s3://runs/a/b/', env)
  t.match(access, { region: 'eu-west-1', sessionToken: /^token$/ })
  t.strictSame(mirrorAccessSchema.parse(JSON.parse(JSON.stringify(access))), access)
  t.same(addressOf(access), { bucket: 'runs', folders: ['a', 'b'], base: 'https://runs.s3.eu-west-1.amazonaws.com' })

  const baseOf = (url, more) => addressOf(mirrorAccess(url, { ...KEYS, ...more })).base
  t.equal(baseOf('s3://my.runs'), 'https://s3.us-east-1.amazonaws.com/my.runs')
  t.equal(baseOf('s3://runs', { AWS_REGION: 'cn-north-1' }), 'https://runs.s3.cn-north-1.amazonaws.com.cn')
  const endpoints = { AWS_ENDPOINT_URL: 'http://127.0.0.1:1', AWS_ENDPOINT_URL_S3: 'http://127.0.0.1:2/' }
  t.equal(baseOf('s3://runs', endpoints), 'http://127.0.0.1:2/runs')

  for (const url of ['runs/a', 's3://', 'https://runs/a', 's3://id:secret@runs/a', 's3://runs/../a']) {
    t.throws(() => mirrorAccess(url, KEYS), { name: 'Refusal', code: 'bad_mirror' }, url)
  }
  t.throws(() => mirrorAccess('s3://runs', { AWS_ACCESS_KEY_ID: 'id' }), /Set AWS_SECRET_ACCESS_KEY\./)
  for (const name of ['AWS_ENDPOINT_URL', 'AWS_REGION', 'AWS_SESSION_TOKEN']) {
    t.throws(() => mirrorAccess('s3://runs', { ...KEYS, [name]: 'two\nlines' }), new RegExp(`^${name} is not usable`))
  }
})

t.test('a mirror in a real store', needs('weed'), async (t) => {
  const s3 = await startS3(t)

  t.test('a folder comes back as it was, whatever its names', async (t) => {
    const server = { ...s3, url: "s3://runs/a b+c/é&'%41(*)?#" }
    const root = scratch(t, {
      'journal.ndjson': '{}\n',
      empty: '',
      'deep/er/weights': randomBytes(BLOCK_BYTES * 2 + 5),
      'a b+&%20?#"$(x)\n\\日本': 'odd',
      'run.sh': 'true',
    })
    fs.chmodSync(path.join(root, 'run.sh'), 0o755)
    const store = storeAt(t, server)
    const into = scratch(t, { stray: 'x', deep: 'a file in the way' })
    t.equal(await store.read(), undefined)
    t.equal(await store.download(into), undefined)
    t.equal(listFolder(into).length, 2)

    await store.take('box')
    t.match(await store.read(), { owner: 'box', note: undefined, files: { length: 0 } })
    await publish(store, 'box', root, { steps: 3 })
    const progress = []
    const mirrored = await storeAt(t, server).download(into, (...counts) => progress.push(counts))
    t.strictSame(stateOf(into), stateOf(root))
    t.strictSame(mirrored, { owner: 'box', note: { steps: 3 }, files: listFolder(root), at: mirrored.at })
    t.same(progress.at(-1), [BLOCK_BYTES * 2 + 15, BLOCK_BYTES * 2 + 15])
    await store.download(into, (done, total) => t.equal(total, 0, 'what is there is not fetched again'))

    fs.rmSync(path.join(root, 'deep'), { recursive: true })
    await publish(store, 'box', root)
    t.equal((await bucketAt(t, server).list('chunks')).length, 3, 'chunks that no longer count are deleted')
  })

  t.test('only what is new is sent, even by another process', async (t) => {
    const relay = await relayTo(t, s3)
    const root = scratch(t, { log: randomBytes(BLOCK_BYTES + 1000), same: 'same' })
    await publish(storeAt(t, s3), 'box', root)
    fs.appendFileSync(path.join(root, 'log'), 'one line\n')
    writeFiles(root, { copy: 'same' })
    const files = listFolder(root)
    const state = stateOf(root)
    fs.rmSync(path.join(root, 'same'))
    await storeAt(t, relay).publish('box', root, files, null)
    t.same(sentThrough(relay), [9])
    t.same(await downloaded(t, s3), state, 'an unchanged file was not even opened')
  })

  t.test('a file that grows line by line stays in a few chunks', async (t) => {
    const store = storeAt(t, s3)
    const root = scratch(t)
    for (let line = 10; line < 40; line++) {
      fs.appendFileSync(path.join(root, 'log'), `line ${line}\n`)
      await publish(store, 'box', root)
    }
    t.ok((await bucketAt(t, s3).list('chunks')).length <= 5)
    t.same(await downloaded(t, s3), stateOf(root))
  })

  t.test('more files than one page of a listing holds', async (t) => {
    const root = scratch(t, Object.fromEntries(Array.from({ length: 1010 }, (_, n) => [`f${n}`, `${n}`])))
    const url = 's3://runs/a&b +c'
    await publish(storeAt(t, { ...s3, url }), 'box', root)
    const relay = await relayTo(t, s3)
    await publish(storeAt(t, { ...relay, url }), 'box', root)
    t.equal(relay.requests.length, 4, 'the manifest, two pages and the manifest again')
  })

  t.test('a file may grow while it is read, but a rewrite is never mixed in', async (t) => {
    const original = randomBytes(5000)
    const changes = {
      grows: (file) => fs.appendFileSync(file, 'more'),
      'is edited': (file) => fs.writeFileSync(file, 'new', { flag: 'r+' }),
      'is rewritten longer': (file) => fs.writeFileSync(file, randomBytes(6000)),
      shrinks: (file) => fs.truncateSync(file, 10),
      goes: (file) => fs.rmSync(file),
    }
    for (const [moment, matches] of Object.entries({ before: /list-type/, after: /\/chunks\// })) {
      for (const [name, change] of Object.entries(changes)) {
        await t.test(`it ${name} ${moment} the reading`, async (t) => {
          const root = scratch(t, { file: original })
          const file = path.join(root, 'file')
          fs.utimesSync(file, 1, 1)
          const state = stateOf(root)
          const relay = await before(
            t,
            s3,
            ({ url }) => matches.test(url),
            () => change(file),
          )
          const published = publish(storeAt(t, relay), 'box', root)
          if (name === 'grows') await published
          else await t.rejects(published, { code: 'file_changed' })
          t.same(await downloaded(t, s3), name === 'grows' ? state : [])
        })
      }
    }
  })

  t.test('taking the lease keeps the copy, and stops the old owner before it sends anything', async (t) => {
    const relay = await relayTo(t, s3)
    const [old, next] = [storeAt(t, relay), storeAt(t, s3)]
    const root = scratch(t, { a: 'one' })
    await old.take('old')
    await publish(old, 'old', root, 'note')
    await old.check('old')
    const copy = await old.read()
    await next.take('next')
    await next.take('next')
    t.same(await next.read(), { ...copy, owner: 'next' })

    sentThrough(relay)
    writeFiles(root, { b: 'two' })
    await t.rejects(old.check('old'), { code: 'lease_lost', message: /^next has taken over/ })
    await t.rejects(publish(old, 'old', root), { code: 'lease_lost' })
    t.same(sentThrough(relay), [])
  })

  t.test('a lease taken in the middle of an upload is not taken back', async (t) => {
    const theirs = scratch(t, { a: 'theirs' })
    const takeOver = async () => {
      await storeAt(t, s3).take('next')
      await publish(storeAt(t, s3), 'next', theirs)
    }
    await storeAt(t, s3).take('old')
    const relay = await before(t, s3, writesManifest, takeOver)
    await t.rejects(publish(storeAt(t, relay), 'old', scratch(t, { a: 'mine' })), { code: 'lease_lost' })
    t.same(await downloaded(t, s3), stateOf(theirs))
  })

  t.test("an old owner's late delete spares the same bytes in the new owner's copy", async (t) => {
    const first = scratch(t, { a: 'first' })
    await publish(storeAt(t, s3), 'old', first)
    const takeOver = async () => {
      await storeAt(t, s3).take('next')
      await publish(storeAt(t, s3), 'next', first)
    }
    const relay = await before(t, s3, ({ method }) => method === 'DELETE', takeOver)
    await publish(storeAt(t, relay), 'old', scratch(t, { a: 'second' }))
    t.same(await downloaded(t, s3), stateOf(first))
  })

  t.test('of those who race for the lease, one wins', async (t) => {
    for (const round of ['new', 'held']) {
      const owners = [1, 2].map((n) => `${round}-${n}`)
      const waiting = []
      const relay = await relayTo(t, s3, async (request, forward) => {
        if (writesManifest(request) && waiting.length < owners.length) {
          await new Promise((go) => waiting.push(go) === owners.length && waiting.forEach((each) => each()))
        }
        return forward()
      })
      const take = (owner) => storeAt(t, relay).take(owner)
      const outcomes = await Promise.allSettled(owners.map(take))
      const { owner: winner } = await storeAt(t, s3).read()
      t.same(
        outcomes.map(({ reason }) => reason?.code),
        owners.map((owner) => (owner === winner ? undefined : 'lease_lost')),
      )
    }
  })

  t.test('a failure before the manifest leaves the old copy whole, and wastes no upload', async (t) => {
    const root = scratch(t, { a: 'old' })
    await publish(storeAt(t, s3), 'box', root)
    const state = stateOf(root)
    let down = true
    const relay = await relayTo(t, s3, (request, forward) =>
      down && writesManifest(request) ? failure(503, 'SlowDown') : forward(),
    )
    const store = storeAt(t, relay)
    writeFiles(root, { a: 'newer' })
    const message = /s3:\/\/runs\/.* HTTP 503 \(SlowDown\)/
    await t.rejects(publish(store, 'box', root), { name: 'StepbookError', code: 'mirror_failed', message })
    t.same(await downloaded(t, s3), state)

    down = false
    await publish(store, 'box', root)
    t.same(sentThrough(relay), [5])
    t.same(await downloaded(t, s3), stateOf(root))
  })

  t.test('what a crashed process sent is cleared away by the next', async (t) => {
    const crash = new AbortController()
    const relay = await relayTo(t, s3, (request, forward) =>
      writesManifest(request) ? crash.abort(new Error('crashed')) : forward(),
    )
    await t.rejects(publish(storeAt(t, relay, crash.signal), 'box', scratch(t, { a: 'lost' })), /^crashed$/)
    await publish(storeAt(t, s3), 'box', scratch(t, { a: 'kept' }))
    t.match(await bucketAt(t, s3).list('chunks'), { length: 1, 0: sha256('kept') })
  })

  t.test('a lost answer is not a lost lease', async (t) => {
    const seen = new Set()
    const relay = await relayTo(t, s3, async ({ method, url, body }, forward) => {
      const answer = await forward()
      if (method !== 'PUT' || seen.has(url + body)) return answer
      seen.add(url + body)
    })
    const store = storeAt(t, relay)
    const root = scratch(t, { a: 'one' })
    await store.take('box')
    await publish(store, 'box', root)
    t.equal(relay.requests.filter(writesManifest).length, 4, 'two writes, each repeated')
    t.same(await downloaded(t, s3), stateOf(root))
  })

  t.test('whatever vanishes from the store is written again', async (t) => {
    const [store, bucket] = [storeAt(t, s3), bucketAt(t, s3)]
    const root = scratch(t, { a: 'one' })
    const dropChunks = async () => {
      for (const name of await bucket.list('chunks')) await bucket.delete(`chunks/${name}`)
    }
    const dropAll = () => Promise.all([dropChunks(), bucket.delete('manifest.json')])
    await publish(store, 'box', root)
    for (const drop of [dropChunks, dropAll]) {
      await store.check('box')
      await drop()
      await store.check('box')
      await publish(store, 'box', root)
      t.same(await downloaded(t, s3), stateOf(root))
    }
    await publish(storeAt(t, await before(t, s3, writesManifest, dropAll)), 'box', root)
    t.same(await downloaded(t, s3), stateOf(root), 'even at the last moment')
  })

  t.test('a download follows an owner that publishes meanwhile', async (t) => {
    await publish(storeAt(t, s3), 'box', scratch(t, { a: 'old' }))
    const root = scratch(t, { a: 'newer' })
    const again = () => publish(storeAt(t, s3), 'box', root)
    t.same(await downloaded(t, await before(t, s3, ({ url }) => url.includes('/chunks/'), again)), stateOf(root))
  })

  t.test('damage is refused, and replaces nothing', async (t) => {
    const [store, bucket] = [storeAt(t, s3), bucketAt(t, s3)]
    await publish(store, 'box', scratch(t, { a: 'right' }))
    const into = scratch(t, { a: 'mine', b: 'mine too' })
    const state = stateOf(into)
    const [chunk] = await bucket.list('chunks')
    await bucket.put(`chunks/${chunk}`, Buffer.from('wrong'))
    await t.rejects(store.download(into), { code: 'mirror_damaged', message: /a part of a does not match/ })

    const manifest = (await bucket.get('manifest.json')).body.toString()
    for (const [text, code, message] of [
      [manifest.replace('"name":"a"', '"name":"../a"'), 'mirror_damaged', /files\[0]\.name: it leads out/],
      [manifest.slice(0, 20), 'mirror_damaged', /not JSON/],
      ['{"v":2}', 'mirror_too_new', /Upgrade/],
    ]) {
      await bucket.put('manifest.json', Buffer.from(text))
      await t.rejects(store.download(into), { name: 'Refusal', code, message })
    }
    t.same(stateOf(into), state)
  })

  t.test('wrong keys and a missing bucket are refused, with no secret shown', async (t) => {
    for (const name of Object.keys(KEYS)) {
      const store = storeAt(t, { ...s3, env: { ...s3.env, [name]: 'hush-hush' } })
      const error = await store.take('box').catch((error) => error)
      t.match(error, { name: 'Refusal', code: 'mirror_denied', message: /s3:\/\/runs\/.* HTTP 403 \(\w+\)/ })
      t.notMatch(error.stack, /hush-hush|stepbook-test-secret/)
    }
    await t.rejects(storeAt(t, { ...s3, url: 's3://absent/a' }).read(), { name: 'Refusal', code: 'no_bucket' })
  })

  t.test('a store that ignores a condition is refused', async (t) => {
    const bucket = bucketAt(t, s3)
    for (const condition of ['If-None-Match', 'If-Match']) {
      const relay = await relayTo(t, s3, async (request, forward) => {
        if (!request.headers[condition.toLowerCase()]) return forward()
        await bucket.put(path.basename(request.url), request.body)
        return { status: 200 }
      })
      const refusal = { name: 'Refusal', code: 'mirror_unsafe', message: `ignores ${condition},` }
      await t.rejects(storeAt(t, relay).take('box'), refusal)
    }
    t.equal(await storeAt(t, s3).read(), undefined)
  })

  t.test('a redirect is not followed', async (t) => {
    const elsewhere = await relayTo(t, s3)
    const headers = { location: elsewhere.env.AWS_ENDPOINT_URL_S3, 'x-amz-bucket-region': 'eu-west-1' }
    const relay = await relayTo(t, s3, () => ({ ...failure(307, 'TemporaryRedirect'), headers }))
    const message = /HTTP 307 \(TemporaryRedirect\).*AWS_REGION is eu-west-1/
    await t.rejects(storeAt(t, relay).read(), { code: 'bad_mirror', message })
    t.same(elsewhere.requests, [])
  })

  t.test('a stalled request times out', async (t) => {
    const relay = await relayTo(t, s3, () => new Promise(() => {}))
    const bucket = new Bucket(accessTo(relay), 'run', undefined, 0.05)
    await t.rejects(bucket.get('key'), { code: 'mirror_failed', message: /nothing moved for 0.05 s/ })
  })

  t.test('the proxy variables are obeyed', async (t) => {
    const proxy = await relayTo(t, s3, () => failure(404, 'NoSuchKey'))
    t.teardown(() => delete process.env.HTTP_PROXY && delete process.env.NO_PROXY)
    process.env.HTTP_PROXY = new URL(proxy.env.AWS_ENDPOINT_URL_S3).host
    await storeAt(t, s3).read()
    process.env.NO_PROXY = '127.0.0.1'
    await storeAt(t, s3).read()
    t.match(proxy.requests, { length: 1, 0: { url: `${s3.env.AWS_ENDPOINT_URL_S3}/runs/mirror/` } })
  })
})
