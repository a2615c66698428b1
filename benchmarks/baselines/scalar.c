/* The model as a careful C programmer would write it: the speed baseline, and an
 * implementation independent of the project's to compare distributions with.
 *
 *   cc -O3 -march=native -ffast-math scalar.c -lm -o scalar
 *   ./scalar L H NOISE ENVIOUS FREE_RIDERS AGENTS REPLICATES SEED [TRANSIENT]
 *
 * Without -ffast-math, gcc 12 keeps the branches and the program is three times slower.
 * Equation 1 gives no stimulus at an aspiration of 1, which only l = 1 reaches. The speed baseline
 * leaves that case out; add -DHOLD_AT_ONE to compare distributions.
 * ENVIOUS and FREE_RIDERS are counts of agents. Prints one CSV row per replicate,
 * and the CPU time per game on standard error.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { WINDOW = 1000, MAX_STEPS = 100000, BIN_COUNT = 10, LAYER_COUNT = 256 };
static const double SLOPE_TOLERANCE = 1e-4, TAIL = 3.654152885361009;

typedef struct { double aspiration, donation, cap; int learns; } Agent;
typedef struct { uint64_t a, b, c, count; } Rng; /* SFC64 */

static inline uint64_t draw_bits(Rng *g) {
    uint64_t out = g->a + g->b + g->count++;
    g->a = g->b ^ (g->b >> 11);
    g->b = g->c + (g->c << 3);
    g->c = (g->c << 24 | g->c >> 40) + out;
    return out;
}
static inline double draw_uniform(Rng *g) { return (int64_t)(draw_bits(g) >> 11) * 0x1p-53; }
static inline double select_min(double x, double y) { return x < y ? x : y; }
static inline double select_max(double x, double y) { return x > y ? x : y; }

/* Ziggurat normal (Marsaglia and Tsang, 2000). */
static double edge[LAYER_COUNT + 1], height[LAYER_COUNT + 1];
static void build_ziggurat(void) {
    double top = exp(-TAIL * TAIL / 2);
    double area = TAIL * top + sqrt(M_PI / 2) * erfc(TAIL / M_SQRT2);
    edge[0] = area / top;
    edge[1] = TAIL;
    for (int i = 2; i < LAYER_COUNT; i++)
        edge[i] = sqrt(-2 * log(area / edge[i - 1] + exp(-edge[i - 1] * edge[i - 1] / 2)));
    for (int i = 0; i <= LAYER_COUNT; i++) height[i] = exp(-edge[i] * edge[i] / 2);
}
static inline double draw_normal(Rng *g) {
    for (;;) {
        uint64_t bits = draw_bits(g);
        int i = bits % LAYER_COUNT;
        double x = ((int64_t)bits >> 11) * 0x1p-52 * edge[i];
        if (__builtin_expect(fabs(x) < edge[i + 1], 1)) return x;
        if (i == 0) {
            double excess;
            do excess = -log(1 - draw_uniform(g)) / TAIL;
            while (-2 * log(1 - draw_uniform(g)) < excess * excess);
            return copysign(TAIL + excess, x);
        }
        if (height[i] + draw_uniform(g) * (height[i + 1] - height[i]) < exp(-x * x / 2)) return x;
    }
}

/* One step: a uniform random matching by one swap per pair, and a coin for the roles. */
static inline void play_step(Agent *agents, uint32_t *order, uint32_t n, double l, double h,
                        double noise, Rng *g) {
    if (n % 2) { /* one agent sits out */
        uint32_t j = (unsigned __int128)draw_bits(g) * n >> 64, idle = order[j];
        order[j] = order[--n];
        order[n] = idle;
    }
    for (uint32_t k = 0; k < n; k += 2) {
        uint64_t bits = draw_bits(g);
        uint32_t j = k + 1 + ((unsigned __int128)bits * (n - k - 1) >> 64);
        uint32_t first = order[k], second = order[j], flip = (first ^ second) & -(bits & 1);
        order[j] = order[k + 1];
        order[k + 1] = second;
        Agent *recipient = agents + (second ^ flip);
        if (!recipient->learns) continue;
        double gift = agents[first ^ flip].donation, a = recipient->aspiration;
        double loss = select_max(select_min(gift - a, 0) / select_max(1 - a, 1e-300), -1);
#ifdef HOLD_AT_ONE
        if (a >= 1) loss = 0;
#endif
        a += l * (select_max(gift - a, 0) + a * loss);
        double d = select_min((1 - h) * recipient->donation + h * gift, 1 - a);
        if (noise > 0) d *= 1 + noise * draw_normal(g);
        /* Values below 1e-100 become 0, so that subnormals do not slow the baseline. */
        recipient->aspiration = a > 1e-100 ? a : 0;
        recipient->donation = d > 1e-100 ? select_min(d, recipient->cap) : 0;
    }
}

static double compute_mean_donation(const Agent *agents, uint32_t n) {
    double sum = 0;
    for (uint32_t i = 0; i < n; i++) sum += agents[i].donation;
    return sum / n;
}

int main(int argc, char **argv) {
    if (argc < 9) {
        fputs("usage: scalar L H NOISE ENVIOUS FREE_RIDERS AGENTS REPLICATES SEED [TRANSIENT]\n", stderr);
        return 2;
    }
    double l = atof(argv[1]), h = atof(argv[2]), noise = atof(argv[3]), game_count = 0;
    uint32_t envious = atoi(argv[4]), free_riders = atoi(argv[5]), n = atoi(argv[6]);
    int replicates = atoi(argv[7]), transient = argc > 9 ? atoi(argv[9]) : 10000;
    Agent *agents = malloc(n * sizeof *agents);
    uint32_t *order = malloc(n * sizeof *order);
    Rng g = {atoll(argv[8]), 0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9, 1};
    for (int i = 0; i < 20; i++) draw_bits(&g);
    build_ziggurat();

    printf("replicate,steps,mean_donation,mean_aspiration,sd_donation");
    for (int b = 0; b < BIN_COUNT; b++) printf(",bin%d", b);
    puts("");
    for (int r = 0; r < replicates; r++) {
        for (uint32_t i = 0; i < n; i++) {
            int learns = i >= free_riders;
            double a = learns ? draw_uniform(&g) : 1;
            double cap = learns && i < free_riders + envious ? 0.5 : 1;
            agents[i] = (Agent){a, select_min(1 - a, cap), cap, learns};
            order[i] = i;
        }
        int steps = 0;
        for (; steps < transient; steps++) play_step(agents, order, n, l, h, noise, &g);
        double slope;
        do { /* least-squares slope of the mean donation over one window */
            double moment = 0;
            for (int t = 0; t < WINDOW; t++, steps++) {
                play_step(agents, order, n, l, h, noise, &g);
                moment += (t - (WINDOW - 1) / 2.0) * compute_mean_donation(agents, n);
            }
            slope = moment * 12 / (WINDOW * ((double)WINDOW * WINDOW - 1));
        } while (fabs(slope) >= SLOPE_TOLERANCE && steps < MAX_STEPS);
        game_count += (double)steps * (n / 2);

        double mean = compute_mean_donation(agents, n), aspiration = 0, square = 0;
        int counts[BIN_COUNT] = {0};
        for (uint32_t i = 0; i < n; i++) {
            aspiration += agents[i].aspiration;
            square += pow(agents[i].donation - mean, 2);
            counts[(int)select_min(agents[i].donation * BIN_COUNT, BIN_COUNT - 1)]++;
        }
        printf("%d,%d,%.6g,%.6g,%.6g", r, steps, mean, aspiration / n, sqrt(square / n));
        for (int b = 0; b < BIN_COUNT; b++) printf(",%d", counts[b]);
        puts("");
    }
    fprintf(stderr, "%.3f ns per game\n", clock() * (1e9 / CLOCKS_PER_SEC) / game_count);
    return 0;
}
