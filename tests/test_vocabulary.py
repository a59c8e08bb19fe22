"""The vocabulary, against a dict."""

import threading

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

import trenches
from trenches.engine.vocabulary.vocabulary import Vocabulary


def ids_after_adding(vocabulary, keys):
    lookup = vocabulary.look_up(keys)
    vocabulary.add(keys, lookup)
    return lookup.ids


def random_keys(seed, count):
    return np.random.default_rng(seed).integers(1, 2**64, count, np.uint64)


@given(st.lists(st.tuples(st.integers(0, 3000), st.floats(0, 1)), max_size=5))
def test_ids_are_given_in_order_of_first_sight_and_close_up_after_a_removal(steps):
    vocabulary, known, pool = Vocabulary(), [], random_keys(0, 4000)
    for count, share_kept in steps:
        chance = np.random.default_rng(count)
        keys = chance.choice(pool, count)
        known = list(dict.fromkeys([*known, *keys.tolist()]))
        numbers = {key: number for number, key in enumerate(known, 1)}
        assert ids_after_adding(vocabulary, keys).tolist() == [numbers[k] for k in keys.tolist()]
        is_kept = chance.random(len(known)) < share_kept
        vocabulary.keep(np.append(True, is_kept))
        known = [key for key, stays in zip(known, is_kept, strict=True) if stays]
        assert vocabulary.keys().tolist() == [0, *known]


def test_a_thread_does_not_answer_from_its_cache_after_a_removal():
    vocabulary, keys = Vocabulary(), np.tile(random_keys(1, 100), 1000)
    ids_after_adding(vocabulary, keys)
    assert vocabulary.look_up(keys).ids[:100].tolist() == list(range(1, 101))
    vocabulary.keep(np.arange(101) != 1)
    assert vocabulary.look_up(keys).ids[:100].tolist() == list(range(100))


def test_vocabularies_that_take_turns_on_a_thread_keep_their_own_ids():
    keys, vocabularies = random_keys(3, 3001), [Vocabulary() for _ in range(6)]
    for shift, vocabulary in enumerate(vocabularies):
        ids_after_adding(vocabulary, np.roll(keys, shift))
    for shift in [0, 1, 2] * 3 + [*range(6)] * 2:
        ids = vocabularies[shift].look_up(keys).ids
        assert ids.tolist() == np.roll(np.arange(1, 3002), -shift).tolist()


def test_a_reader_gets_the_right_id_or_none_while_keys_are_added():
    vocabulary, keys, found = Vocabulary(), random_keys(2, 200_000), []
    is_done = threading.Event()

    def read():
        while not is_done.is_set():
            found.append(vocabulary.look_up(keys).ids)
        found.append(vocabulary.look_up(keys).ids)

    reader = threading.Thread(target=read)
    reader.start()
    for some in np.split(keys, 100):
        ids_after_adding(vocabulary, some)
    is_done.set()
    reader.join()
    right = np.arange(1, len(keys) + 1)
    assert all(((ids == right) | (ids == 0)).all() for ids in found) and (found[-1] == right).all()


def test_an_empty_cell_among_booleans_is_no_feature():
    flags = ["yes", "no", ""] * 100
    model = trenches.Model(intercept=False, l1=0)
    model.learn(pa.table({"click": [1, 0, 0, 0, 1] * 60, "flag": flags}))
    assert model._state.engine.size == 2
