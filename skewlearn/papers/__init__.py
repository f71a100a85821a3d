"""The two papers' estimators, as Parts I and II of the book derive them.

Ayyagari and Kargupta, "A Resampling Technique for Learning the Fourier Spectrum of Skewed Data":
read `termwise`, the common base, and then `mdft`, `resampling` and `dss`.
Park and Reddy, "Scale-Space Based Weak Regressors for Boosting": read `scale_space`.
"""
