#include "runtime/figure/thin.h"

void spots_thin(Spots *spots, long first, long stretch, bool ends) {
    Spot *items = spots->items;
    long kept = first;
    for (long begin = first; begin < spots->count; begin += stretch) {
        long end = MIN(begin + stretch, spots->count), best[BAND_EXTREMES] = {begin, begin, begin, begin};
        for (long i = begin + 1; i < end; i++)
            for (int k = 0; k < BAND_EXTREMES; k++)
                best[k] = spot_reach(&items[i], k) > spot_reach(&items[best[k]], k) ? i : best[k];
        for (long i = begin; i < end; i++) {
            bool stays = i == 0 || (ends && i == spots->count - 1);
            for (int k = 0; k < BAND_EXTREMES; k++)
                stays |= i == best[k];
            if (stays)
                items[kept++] = items[i];
        }
    }
    spots->count = kept;
}
