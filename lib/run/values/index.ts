export { decode } from './decode.js'
export { encode, LongList, setOwn, type Encoded } from './encode.js'
export { fingerprinter } from './fingerprint.js'
export { encodeThrown, rebuildThrown, unwrap } from './thrown.js'
