// A record's fields as they cross the boundary, either way: a word of `size << 3 | tag`, then that many bytes.

const TAGS = { TOPIC: 0, ID: 1, HEADER: 2, DATA: 3, KEY: 4, TO: 5, BROADCAST: 6, UNIQUE: 7 };
/** What an item of a batch is, by the tag of its first field. A record's is `TOPIC`. */
const ITEMS = { CHANGE: 1, SCHEDULE: 2, UNSCHEDULE: 3, END: 4, EXPIRY: 5 };

module.exports = { ...TAGS, ITEMS, WORD_BYTES: 4 };
