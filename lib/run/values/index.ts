export { encode, LongList, setOwn, type Encoded } from './encode.js'
export { fingerprinter } from './fingerprint.js'
export { encodeThrown, rebuildThrown, unwrap } from './thrown.js'
export { ValueStore, type Blobs } from './value-store.js'
