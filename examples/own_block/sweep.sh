#!/bin/sh
# Run this in the folder that holds mine.py.
tunnelmap sweep model.block=mine.Gate 'model.alpha=[0.01,0.1,1,10,100]' 'model.depth=[3,10]' out=runs/gate
