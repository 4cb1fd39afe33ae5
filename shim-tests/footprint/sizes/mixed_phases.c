// Histories drawn from a seed. In each phase two kinds of block take turns, with their own size, use
// and lifetime.
#include "footprint.h"

#define DRAW(bound) ((long)(next_random() % (bound)))
#define PICK(...) ((long[]){__VA_ARGS__})[DRAW(COUNT(((long[]){__VA_ARGS__})))]

enum { FILLED, BARELY_USED, ZEROED };
enum { FREED, KEPT, THINNED };
enum { IN_ORDER, IN_REVERSE, SCATTERED };

struct kind { long least, use, life, share; };
struct phase { long bytes, order; struct kind kinds[2]; };

static void play(const struct phase *phase, void **doomed) {
    long count = 0, bytes[2] = {0};
    while (bytes[0] + bytes[1] < phase->bytes) {
        int which = bytes[0] * phase->kinds[1].share > bytes[1] * phase->kinds[0].share;
        struct kind kind = phase->kinds[which];
        long size = kind.least + DRAW(kind.least);
        void *block = memset(kind.use == ZEROED ? calloc(1, size) : malloc(size), 1, kind.use == FILLED ? size : 16);
        if (kind.life == FREED || (kind.life == THINNED && DRAW(30))) doomed[count++] = block;
        bytes[which] += size;
    }
    for (long i = 0; i < count; i++)
        free(doomed[phase->order == IN_ORDER ? i : phase->order == IN_REVERSE ? count - 1 - i : i * 1000003 % count]);
}

static void job(size_t seed) {
    random_state = seed * 0x9e3779b97f4a7c15 + 1;
    next_random(), next_random();
    struct phase phases[3];
    long count = 1 + DRAW(3), turns = PICK(1, 1, 3, 6);
    for (struct phase *phase = phases; phase < phases + count; phase++) {
        phase->bytes = PICK(10, 30, 100, turns > 1 ? 60 : 250) * MIB;
        phase->order = DRAW(3);
        for (struct kind *kind = phase->kinds; kind < phase->kinds + 2; kind++) {
            kind->least = 64L << DRAW(17);
            kind->use = PICK(FILLED, FILLED, BARELY_USED, ZEROED);
            kind->life = PICK(FREED, FREED, KEPT, THINNED);
            kind->share = DRAW(3);
            kind->share = 1 + kind->share * DRAW(8);
        }
    }
    void **doomed = new_table(4000000);
    for (long i = 0; i < turns * count; i++) play(&phases[i % count], doomed);
}

int main(void) { return FOR_SIZES(job, 412, 440, 615, 897, 977); }
